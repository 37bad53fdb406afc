// Samples chosen at random, for `samples` and `browse`.
#pragma once

#include "client/view/cli/grid.h"
#include "client/view/commands/commands.h"
#include "client/view/query/context.h"

struct pick {
    struct anchor anchor;
    uint64_t number; // Its place among the samples offered.
    bool untimed;
    uint32_t thread; // These two are the catalog's.
    uint32_t stack;
    char *json;
};

struct picks {
    struct catalog catalog;
    struct table rows; // In time order.
    uint64_t offered;
};

struct picks picks_choose(struct request *request, const struct filter *filter, uint64_t count);
void picks_release(struct picks *picks);
void picks_to_grid(const struct request *request, const struct picks *picks, struct grid *grid);

// A tally's rows as text or JSON, for `report`, `diff` and `browse`.
#pragma once

#include "client/view/cli/grid.h"
#include "client/view/commands/commands.h"

// The keys' columns, and a row's cells in them.
void rows_add_key_columns(const struct key_list *keys, struct grid *grid);
void rows_add_key_cells(const struct request *request, const struct tally *tally,
                        const struct tally_row *row, struct grid *grid);
void rows_set_keys(const struct tally *tally, const struct tally_row *row, json_object **object);

// The same with shares and weights before them.
void rows_add_columns(const struct request *request, const struct tally *tally, struct grid *grid);
void rows_add_cells(const struct request *request, const struct tally *tally,
                    const struct tally_row *row, struct grid *grid);
json_object *rows_json(const struct request *request, const struct tally *tally,
                       const struct tally_row *row);

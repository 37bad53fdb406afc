// How much of a cache each tenant holds. When the cache is full, the one that holds most gives way.
#pragma once

#include "core/base/table.h"

struct holdings {
    struct table tenants;
    int64_t total_bytes;
};

void holdings_init(struct holdings *holdings);
// BYTES is negative for what has been freed.
void holdings_add(struct holdings *holdings, uint64_t tenant, int64_t bytes);
uint64_t holdings_largest_tenant(const struct holdings *holdings);

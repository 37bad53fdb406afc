#include "daemon/resolver/child/holdings.h"

#include "daemon/resolver/child/channel.h"

struct holding {
    uint64_t tenant;
    int64_t bytes;
};

void holdings_init(struct holdings *holdings) {
    *holdings = (struct holdings){.tenants = TABLE_KEYED(struct holding, bytes)};
}

void holdings_add(struct holdings *holdings, uint64_t tenant, int64_t bytes) {
    int row = channel_must(table_intern(&holdings->tenants, &(struct holding){.tenant = tenant}));
    struct holding *holding = table_row(&holdings->tenants, (uint32_t)row);
    holding->bytes += bytes;
    holdings->total_bytes += bytes;
}

uint64_t holdings_largest_tenant(const struct holdings *holdings) {
    struct holding largest = {0};
    for (uint32_t row = 0; row < holdings->tenants.count; row++) {
        const struct holding *holding = table_row(&holdings->tenants, row);
        if (holding->bytes > largest.bytes)
            largest = *holding;
    }
    return largest.tenant;
}

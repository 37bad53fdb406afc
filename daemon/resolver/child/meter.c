#include "daemon/resolver/child/meter.h"

#include <sys/resource.h>

// Waiting for a slow mount or for a CPU holds up everyone's samples, so it costs too. It is only
// partly the tenant's doing.
#define FREE_WAIT_NS (20 * NS_PER_MS)
#define WAIT_DIVISOR 4
// By the clock, no tenant holds up one batch for longer, whatever it has saved.
#define MAX_HOLD_NS (2 * NS_PER_SEC)
// While a snapshot waits, each gets only this part of the time that is left. So however many come
// first, some is left for the last.
#define SNAPSHOT_HOLD_DIVISOR 4

struct tenant_time {
    uint64_t tenant;
    struct reading_time spent; // In this batch.
    uint64_t held_ns;          // In this batch, or in all that one snapshot has waited for.
};

static void set_niceness(int niceness) {
    (void)setpriority(PRIO_PROCESS, 0, niceness);
}

static int ordinary_niceness(const struct meter *meter) {
    return MAX(meter->daemon_niceness, 0);
}

void meter_init(struct meter *meter, const struct channel *channel) {
    *meter = (struct meter){.channel = channel,
                            .daemon_niceness = getpriority(PRIO_PROCESS, 0),
                            .tenants = TABLE_KEYED(struct tenant_time, spent)};
    // This limit is the way back up, once the capabilities are gone. The unit sets it too.
    rlim_t ceiling = (rlim_t)(NZERO - meter->daemon_niceness);
    if (meter->daemon_niceness < 0)
        (void)setrlimit(RLIMIT_NICE, &(struct rlimit){.rlim_cur = ceiling, .rlim_max = ceiling});
    set_niceness(ordinary_niceness(meter));
}

void meter_set_hurry(struct meter *meter, bool is_hurrying) {
    if (is_hurrying != meter->is_hurrying)
        set_niceness(is_hurrying ? meter->daemon_niceness : ordinary_niceness(meter));
    meter->is_hurrying = is_hurrying;
}

void meter_begin_batch(struct meter *meter) {
    uint64_t deadline_ns = meter->channel->progress->deadline_ns;
    bool is_same_snapshot = meter->deadline_ns == deadline_ns || meter->deadline_ns == UINT64_MAX;
    if (deadline_ns == UINT64_MAX || !is_same_snapshot)
        table_clear(&meter->tenants);
    meter->deadline_ns = deadline_ns;
    for (uint32_t i = 0; i < meter->tenants.count; i++) {
        struct tenant_time *tenant = table_row(&meter->tenants, i);
        tenant->spent = (struct reading_time){0};
    }
}

void meter_begin_request(struct meter *meter, const struct request *request) {
    meter->request = *request;
    meter->spent = (struct reading_time){0};
    meter->was_refused = false;
}

static uint64_t *time_of(struct reading_time *time, enum reading_kind kind) {
    return kind == READING_FIRST ? &time->first_ns : &time->again_ns;
}

static struct tenant_time *current_tenant(struct meter *meter) {
    struct tenant_time key = {.tenant = meter->request.tenant};
    int row = channel_must(table_intern(&meter->tenants, &key));
    return table_row(&meter->tenants, (uint32_t)row);
}

static uint64_t longest_hold_ns(const struct meter *meter) {
    uint64_t deadline_ns = meter->channel->progress->deadline_ns;
    uint64_t left_ns = deadline_ns - MIN(clock_ns(CLOCK_MONOTONIC), deadline_ns);
    return MIN(left_ns / SNAPSHOT_HOLD_DIVISOR, MAX_HOLD_NS);
}

bool meter_allows(struct meter *meter, enum reading_kind kind) {
    struct tenant_time *tenant = current_tenant(meter);
    if (*time_of(&tenant->spent, kind) < *time_of(&meter->request.allowance, kind) &&
        tenant->held_ns < longest_hold_ns(meter))
        return true;
    meter->was_refused = true;
    return false;
}

void meter_start(struct meter *meter, uint64_t address) {
    meter->channel->progress->address = address;
    meter->channel->progress->request_plus_one = meter->channel->request + 1;
    if (meter->is_hurrying)
        set_niceness(ordinary_niceness(meter));
    meter->start_ns = clock_ns(CLOCK_MONOTONIC);
    meter->start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void meter_stop(struct meter *meter, enum reading_kind kind) {
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - meter->start_cpu_ns;
    uint64_t took_ns = clock_ns(CLOCK_MONOTONIC) - meter->start_ns;
    if (took_ns > cost_ns + FREE_WAIT_NS)
        cost_ns += (took_ns - cost_ns - FREE_WAIT_NS) / WAIT_DIVISOR;
    *time_of(&meter->spent, kind) += cost_ns;
    struct tenant_time *tenant = current_tenant(meter);
    *time_of(&tenant->spent, kind) += cost_ns;
    tenant->held_ns += took_ns;
    if (meter->is_hurrying)
        set_niceness(meter->daemon_niceness);
    meter->channel->progress->request_plus_one = 0;
    meter->channel->progress->steps++;
}

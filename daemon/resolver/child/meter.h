// Every parse of a stranger's data happens between meter_start and meter_stop. The meter times it
// against the tenant's allowance, runs it at ordinary priority, and tells the daemon whom to blame
// if it never ends.
#pragma once

#include "core/base/table.h"
#include "daemon/resolver/child/channel.h"

enum reading_kind {
    READING_FIRST,
    READING_AGAIN,
};

struct meter {
    const struct channel *channel;
    int daemon_niceness;
    bool is_hurrying;
    struct table tenants; // What each has cost lately.
    uint64_t deadline_ns; // As it was when the last batch began.

    struct request request; // The current one, and what it has cost.
    struct reading_time spent;
    bool was_refused;

    uint64_t start_ns;
    uint64_t start_cpu_ns;
};

// Before the sandbox. From here on the resolver has no more than ordinary priority, unless it is
// told to hurry.
void meter_init(struct meter *meter, const struct channel *channel);

// Under a thousand busy threads, even unwinding needs the daemon's priority to keep up.
void meter_set_hurry(struct meter *meter, bool is_hurrying);

void meter_begin_batch(struct meter *meter);
void meter_begin_request(struct meter *meter, const struct request *request);

// Whether the tenant has any allowance left. If not, the request counts as refused.
bool meter_allows(struct meter *meter, enum reading_kind kind);

// ADDRESS is where the file is mapped, or 0 for a JIT map.
void meter_start(struct meter *meter, uint64_t address);
void meter_stop(struct meter *meter, enum reading_kind kind);

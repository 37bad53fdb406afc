// Long waits, one by one or in groups, ranked by how likely they are to be a stall.
#pragma once

#include "client/view/query/catalog.h"
#include "client/view/query/query.h"

enum wait_rank {
    WAIT_RANK_STALL,   // Unlike the thread's other waits, and on a lock, a peer, a disk or a CPU.
    WAIT_RANK_ONE_OFF, // Unlike them too, but where threads wait for work, a child or a timer.
    WAIT_RANK_ROUTINE,
};

struct wait {
    struct span span;
    uint64_t duration_ns;
    uint32_t thread; // These three are the catalog's.
    uint32_t waker;
    uint32_t stack;
    uint32_t flags;
    uint32_t cause;
    uint32_t rank;
};

struct wait_group {
    uint32_t name, stack, state, rank, ongoing;
    uint32_t threads;
    uint64_t count;
    uint64_t total_ns;
    struct wait longest;
};

struct waits {
    struct catalog catalog;
    struct table groups; // By rank, stalls by how surely they are trouble, then the longest first.
    struct table list;   // Likewise, if asked for.
    uint64_t counts[WAIT_RANK_ROUTINE + 1];
};

// Takes waits, whatever event the filter names.
struct waits waits_read(struct query *query, const struct filter *filter, bool list);
void waits_release(struct waits *waits);

const char *wait_rank_name(uint32_t rank);
// In a word or two: "mutex", "file lock", "disk". "" if the stack doesn't tell.
const char *wait_cause(const struct wait *wait);
// The stack without the scheduler's own frames, which every wait has.
uint32_t wait_stack(const struct catalog *catalog, uint32_t stack);
json_object *wait_json(const struct catalog *catalog, const struct wait *wait);

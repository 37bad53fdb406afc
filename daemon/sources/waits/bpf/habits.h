// Tells routine waits from unusual ones, and decides which to keep.
//
// Waits are alike if they share a site and a length. A tenant's threads share their habits, so that
// a pool of thousands costs no more than one thread. A habit is only begun by a wait that is kept,
// so nobody can flush out the others'. Updates race, which at worst miscounts a repeat.
#pragma once

#include "daemon/sources/waits/bpf/budgets.h"

#define FRESH_REPEATS 16              // So many of a habit are kept, routine or not.
#define FORGET_AFTER_NS (60 * SECOND) // Plus eight times the length.
#define MAIN_STACK_BYTES (8 << 20)
#define PAGE_OFFSET 0xfff // What address-space randomisation leaves alone.

// From linux/futex.h.
#define FUTEX_COMMAND 0x7f
#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_LOCK_PI2 13
#define LOCKED_WITH_WAITERS 2 // What the mutexes of glibc, Rust and Go wait on.

struct habit {
    uint64_t seen_ns;
    uint64_t full_ns;    // A token bucket, as the time at which it will be full again.
    uint64_t longest_ns; // In the entry for a site as a whole: of its routine waits.
    uint64_t count;
};

struct {
    __uint(type, MAP_LRU_HASH);
    __type(key, uint64_t);
    __type(value, struct habit);
} habits SEC(".maps");

struct place {
    uint64_t site;
    enum wait_kind kind;
};

static __always_inline enum wait_kind futex_kind(struct task_struct *task) {
    enum {
        OPERATION = 1,
        VALUE = 2,
        TIMEOUT = 3
    };
    uint64_t command =
        saved_register(task, settings.registers.arguments[OPERATION]) & FUTEX_COMMAND;
    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
        return KIND_STALL;
    if (command != FUTEX_WAIT || saved_register(task, settings.registers.arguments[TIMEOUT]) != 0)
        return KIND_TIMER;
    return (uint32_t)saved_register(task, settings.registers.arguments[VALUE]) ==
                   LOCKED_WITH_WAITERS
               ? KIND_STALL
               : KIND_OTHER;
}

static __always_inline enum wait_kind syscall_kind(struct task_struct *task, uint32_t number) {
    if ((int32_t)number < 0)
        return KIND_STALL; // A fault, or a signal that stopped it.
    if (number >= PROBE_SYSCALLS ||
        (settings.registers.compat_mode != 0 &&
         (uint16_t)saved_register(task, settings.registers.mode) == settings.registers.compat_mode))
        return KIND_OTHER;
    barrier_var(number);
    enum wait_kind kind = settings.syscall_kinds[number % PROBE_SYSCALLS];
    return kind == KIND_FUTEX ? futex_kind(task) : kind;
}

// Without digits, since pools number their threads. It has no branches, which the verifier would
// have to follow for every byte.
static __always_inline uint64_t hash_name(const struct task_struct *task) {
    uint8_t comm[16] = {0};
    uint64_t hash = 0;
    bpf_probe_read_kernel_str(comm, sizeof comm, task->comm);
    for (unsigned i = 0; i < sizeof comm; i++) {
        int64_t past_digits = '9' - comm[i];
        barrier_var(past_digits);
        hash += (uint64_t)(past_digits >> 63) & mix(i, comm[i]);
    }
    return hash;
}

// The depth of the stack stands in for the call path, which would cost a hundred times more.
static __always_inline struct place find_place(struct task_struct *task, uint32_t wait_state) {
    uint64_t site = mix(mix(hash_name(task), program_of(task)), wait_state);
    site = mix(mix(site, user_of(task)), group_of(task));
    if (wait_state == PROBE_PREEMPTED) {
        bool gives_way = task->static_prio > PRIORITY_OF_NICE_0 || task->policy == POLICY_IDLE;
        return (struct place){.site = site, .kind = gives_way ? KIND_OTHER : KIND_STALL};
    }
    if (!has_user_side(task))
        return (struct place){.site = site, .kind = KIND_OTHER};
    uint32_t number = saved_register(task, settings.registers.syscall);
    uint64_t sp = saved_register(task, settings.registers.sp);
    uint64_t depth = task->mm->start_stack - sp;
    site = mix(site, depth < MAIN_STACK_BYTES ? depth : sp & PAGE_OFFSET);
    site = mix(site, (saved_register(task, settings.registers.pc) & PAGE_OFFSET) << 32 | number);
    enum wait_kind kind = wait_state == PROBE_SLEEPING ? syscall_kind(task, number) : KIND_STALL;
    return (struct place){.site = mix(site, kind), .kind = kind};
}

// The two leading bits of the length: 1, 1.5, 2, 3, 4, 6 and so on.
static __always_inline uint64_t length_class(uint64_t duration_ns) {
    uint64_t below = duration_ns >> 2;
    for (int shift = 1; shift < 64; shift *= 2)
        below |= below >> shift;
    return duration_ns & ~below;
}

static __always_inline struct habit *recall(uint64_t key, uint64_t duration_ns, uint64_t now_ns) {
    struct habit *habit = bpf_map_lookup_elem(&habits, &key);
    if (!habit)
        return NULL;
    if (now_ns > habit->seen_ns + FORGET_AFTER_NS + 8 * duration_ns)
        *habit = (struct habit){0};
    habit->seen_ns = now_ns;
    return habit;
}

static __always_inline struct habit *begin_habit(uint64_t key, uint64_t now_ns) {
    bpf_map_update_elem(&habits, &key, &(struct habit){.seen_ns = now_ns}, UPDATE_IF_ABSENT);
    return bpf_map_lookup_elem(&habits, &key);
}

static __always_inline bool take_token(uint64_t *full_ns, uint64_t now_ns, uint64_t interval_ns,
                                       uint64_t burst) {
    uint64_t from_ns = *full_ns > now_ns ? *full_ns : now_ns;
    if (from_ns - now_ns >= burst * interval_ns)
        return false;
    *full_ns = from_ns + interval_ns;
    return true;
}

// Past its first repeats, one habit is kept only so often, however much budget there is.
static __always_inline bool is_due(struct habit *habit, enum wait_kind kind, uint64_t now_ns) {
    if (!habit || habit->count < FRESH_REPEATS)
        return true;
    if (kind == KIND_STALL)
        return take_token(&habit->full_ns, now_ns, SECOND / 4, 48);
    return take_token(&habit->full_ns, now_ns, 60 * SECOND, 8);
}

// The first waits of a habit reach deeper into their budget than the rest.
static __always_inline struct claim claim_for(const struct probe_blocked *wait, uint64_t repeats) {
    struct claim claim = {.class = CLASS_FRESH, .reach = REACH_MIDDLE};
    if (wait->kind == KIND_STALL)
        claim.class = wait->flags == PROBE_PREEMPTED ? CLASS_PREEMPTED : CLASS_STALLS;
    else if (repeats >= FRESH_REPEATS)
        claim.class = CLASS_REPEATS;
    if (repeats < 2)
        claim.reach = REACH_DEEP;
    else if (repeats >= FRESH_REPEATS)
        claim.reach = REACH_SHALLOW;
    return claim;
}

static __always_inline uint64_t repeats_until_routine(enum wait_kind kind) {
    if (kind == KIND_WORK)
        return 1;
    return kind == KIND_TIMER ? 2 : FRESH_REPEATS;
}

static __always_inline void omit(enum probe_omission cause) {
    __sync_fetch_and_add(&state.omitted[cause], 1);
}

static __always_inline void note_refusal(const struct probe_blocked *wait) {
    struct probe_refusals *slot = &state.refusals[wait->tenant % PROBE_REFUSAL_SLOTS];
    slot->pid = wait->pid;
    slot->tid = wait->tid;
    __sync_fetch_and_add(&slot->count, 1);
}

static __always_inline void note_routine_length(uint64_t site, uint64_t duration_ns,
                                                uint64_t now_ns) {
    struct habit *whole = recall(site, duration_ns, now_ns);
    if (!whole)
        whole = begin_habit(site, now_ns);
    if (whole && whole->longest_ns < duration_ns)
        whole->longest_ns = duration_ns;
}

// Learns from a wait that has ended, and returns whether to keep it.
static __always_inline bool judge(struct task_struct *task, const struct probe_blocked *wait,
                                  uint64_t duration_ns, uint64_t now_ns, bool *is_routine) {
    uint64_t key = mix(wait->site, wait->kind == KIND_WORK ? 0 : length_class(duration_ns));
    struct habit *habit = recall(key, duration_ns, now_ns);
    uint64_t repeats = habit ? habit->count : 0;
    uint64_t routine_repeats = repeats_until_routine(wait->kind);
    *is_routine = wait->kind != KIND_STALL && repeats >= routine_repeats;
    bool is_wanted = is_due(habit, wait->kind, now_ns);
    bool is_kept = is_wanted && budget_take(task, claim_for(wait, repeats), now_ns);
    if (!is_kept)
        omit(*is_routine ? OMITTED_ROUTINE : OMITTED_OVER_BUDGET);
    if (is_wanted && !is_kept && !*is_routine)
        note_refusal(wait);
    if (!habit && is_kept)
        habit = begin_habit(key, now_ns);
    if (habit && ++habit->count >= routine_repeats && wait->kind != KIND_STALL)
        note_routine_length(wait->site, duration_ns, now_ns);
    return is_kept;
}

// For a wait that goes on: whether those at its site are known to last that long.
static __always_inline bool is_routine_so_far(const struct probe_blocked *wait,
                                              uint64_t duration_ns) {
    const struct habit *whole = bpf_map_lookup_elem(&habits, &wait->site);
    return whole && (wait->kind == KIND_WORK || duration_ns <= whole->longest_ns / 2 * 3);
}

// The budgets for waits, shared fairly. Each wait that is kept is charged to the host and to four
// accounts: its program's, its tenant's, its user's and its group's. All of them fade with time.
// An account may hold only so many times what the host still has free. So one program gets half
// of a budget at most, and a newcomer always finds some. Updates race, which at worst miscounts.
#pragma once

#include "daemon/sources/bpf/kernel.h"
#include "daemon/sources/waits/bpf/shared.h"

#define SECOND 1000000000ULL
#define TOKEN (1ULL << 20) // One wait. The fraction lets accounts fade smoothly.
#define TICK_SHIFT 20      // Accounts keep time in about milliseconds.
#define GROUP_LEVEL 2      // /system.slice/NAME.service, /user.slice/user-UID.slice
#define MAX_CGROUP_DEPTH 12

const volatile struct probe_settings settings SEC(".rodata.settings");
struct probe_state state SEC(".data.state");

// Each has a budget of its own, so none can starve another.
enum class {
    CLASS_STALLS,
    CLASS_PREEMPTED,
    CLASS_FRESH,
    CLASS_REPEATS,
    CLASSES
};

// What is free is divided by this. A lone program then gets a half, a quarter or an eighth.
enum reach {
    REACH_DEEP = 1,
    REACH_MIDDLE = 3,
    REACH_SHALLOW = 7,
};

struct claim {
    enum class class;
    enum reach reach;
};

struct account {
    uint64_t used;
    uint64_t ticks;
};

struct account host_accounts[CLASSES];

struct {
    __uint(type, MAP_LRU_HASH);
    __type(key, uint64_t);
    __type(value, struct account);
} accounts SEC(".maps");

static __always_inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static __always_inline uint64_t user_of(const struct task_struct *task) {
    return BPF_CORE_READ(task, cred, euid.val);
}

// It stands for the task's place in every hierarchy, the older ones too.
static __always_inline uint64_t cgroups_of(const struct task_struct *task) {
    return bpf_core_field_exists(task->cgroups) ? (uint64_t)BPF_CORE_READ(task, cgroups) : 0;
}

// The cgroup that its owner can't get out of by making more.
static __noinline uint64_t group_of(const struct task_struct *task) {
    if (!bpf_core_field_exists(task->cgroups))
        return 0;
    const struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    int level = BPF_CORE_READ(cgroup, level);
    if (level == 0)
        return cgroups_of(task);
    for (int step = 0; step < MAX_CGROUP_DEPTH && level - step > GROUP_LEVEL; step++)
        cgroup = (const void *)BPF_CORE_READ(cgroup, self.parent);
    return (uint64_t)cgroup;
}

static __always_inline uint64_t tenant_of(const struct task_struct *task) {
    return mix(mix(0, user_of(task)), cgroups_of(task));
}

static __always_inline uint64_t size_of(enum class class) {
    return (class == CLASS_PREEMPTED ? 512 : 1024) * TOKEN * settings.scale;
}

// With an eighth of the size, that gives 20, 10, 5 and 1 waits a second.
static __always_inline uint64_t fade_ticks_of(enum class class) {
    if (class == CLASS_REPEATS)
        return 128 * SECOND >> TICK_SHIFT;
    return (class == CLASS_FRESH ? 256 : 64) * SECOND / 10 >> TICK_SHIFT;
}

static __always_inline uint64_t let_fade(struct account *account, uint64_t ticks,
                                         uint64_t fade_ticks) {
    uint64_t used = account->used;
    int64_t passed = (int64_t)(ticks - account->ticks);
    if (passed <= 0)
        return used;
    used = (uint64_t)passed >= fade_ticks ? 0 : used - used * (uint64_t)passed / fade_ticks;
    account->used = used;
    account->ticks = ticks;
    return used;
}

static __noinline uint64_t used_by(uint64_t key, uint64_t ticks, uint64_t fade_ticks) {
    struct account *account = bpf_map_lookup_elem(&accounts, &key);
    return account ? let_fade(account, ticks, fade_ticks) : 0;
}

static __noinline void charge(uint64_t key, uint64_t ticks) {
    struct account *account = bpf_map_lookup_elem(&accounts, &key);
    if (account)
        account->used += TOKEN;
    else
        bpf_map_update_elem(&accounts, &key, &(struct account){.used = TOKEN, .ticks = ticks},
                            UPDATE_IF_ABSENT);
}

enum account_kind {
    ACCOUNT_TENANT = 1,
    ACCOUNT_USER,
    ACCOUNT_GROUP,
};

static __always_inline uint64_t account_key(enum account_kind kind, enum class class, uint64_t id) {
    return mix(mix(0, kind * CLASSES + class), id);
}

static __always_inline bool budget_take(const struct task_struct *task, struct claim claim,
                                        uint64_t now_ns) {
    uint64_t ticks = now_ns >> TICK_SHIFT;
    uint64_t fade_ticks = fade_ticks_of(claim.class);
    uint64_t size = size_of(claim.class);
    struct account *host = &host_accounts[claim.class % CLASSES];
    uint64_t used = let_fade(host, ticks, fade_ticks);
    uint64_t limit = used < size ? (size - used) / claim.reach : 0;
    uint64_t tenant = account_key(ACCOUNT_TENANT, claim.class, tenant_of(task));
    uint64_t program = mix(tenant, program_of(task));
    if (used_by(program, ticks, fade_ticks) >= limit ||
        used_by(tenant, ticks, fade_ticks) >= 2 * limit)
        return false;
    // Many tenants may share a user or a group, as Kubernetes' pods do.
    uint64_t user = account_key(ACCOUNT_USER, claim.class, user_of(task));
    uint64_t group = account_key(ACCOUNT_GROUP, claim.class, group_of(task));
    if (used_by(user, ticks, fade_ticks) >= 8 * limit ||
        used_by(group, ticks, fade_ticks) >= 8 * limit)
        return false;
    host->used += TOKEN;
    charge(program, ticks);
    charge(tenant, ticks);
    charge(user, ticks);
    charge(group, ticks);
    return true;
}

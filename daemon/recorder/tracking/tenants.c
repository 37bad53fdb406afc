#include "daemon/recorder/tracking/tenants.h"

#include "core/base/hash.h"
#include "core/process/tenant_id.h"
#include "daemon/base/lock.h"

#include <stdatomic.h>

#define MAX_TENANTS_IN_GROUP 64 // A user may have thousands of subordinate ids.
#define PID_SLOTS (1U << 17)
#define FORGET_NS (60 * NS_PER_SEC)
#define MIN_STEP_NS (100 * NS_PER_MS)
#define MAX_DEBT_NS (60 * NS_PER_SEC) // How long a tenant can be shut out of a budget that fades.
#define MAX_MEMORY_BYTES (128 * MIB)
#define MAX_DESCRIPTORS 32768

struct group {
    uint64_t id;
    uint32_t number;
    unsigned tenant_count;
    int64_t used[BUDGETS];
    UT_hash_handle hh;
};

struct account {
    int64_t used;
    int64_t debt;
    uint64_t refusals;
    uint32_t refused_pid;
};

struct tenant_key {
    struct group *group; // NULL in a vacant slot.
    uint64_t id;
    uint64_t uid;
};

struct tenant {
    struct tenant_key key;
    struct tenants *tenants;
    char cgroup[TENANT_CGROUP_BYTES]; // Of its latest process.
    uint64_t seen_ns;
    struct account accounts[BUDGETS];
    atomic_uint group_number;
    bool has_refusals;
    struct tenant *next_refused;
    UT_hash_handle hh;
};

struct pool {
    int64_t size;
    int64_t used;
    uint64_t fade_ns; // 0 for what is held.
};

struct tenants {
    pthread_mutex_t lock;
    struct pool pools[BUDGETS];
    uint64_t time_ns;
    struct group *groups;
    struct group unknown_group;
    uint32_t group_numbers;
    struct tenant *by_key;
    struct tenant *refused;
    size_t slot_count; // Those past it have never been touched, and take no memory.
    struct tenant slots[TENANTS_MAX];
    _Atomic uint16_t slot_of_pid[PID_SLOTS];
};

const char *budget_name(enum budget budget) {
    static const char *const names[BUDGETS] = {
        [BUDGET_MEMORY] = "memory",
        [BUDGET_FILES] = "open files",
        [BUDGET_RECORDS] = "process records",
        [BUDGET_SCANS] = "process records",
        [BUDGET_FIRST_READS] = "reading files",
        [BUDGET_REREADS] = "reading files",
        [BUDGET_HISTORY] = "history",
        [BUDGET_WAITS] = "waits",
    };
    return names[budget];
}

// One tenant may spend half a budget at once, and half of it again in each fade_ns. On two CPUs
// that is 1.5% of a core for records, and about as much for each of the other three.
static void size_budgets(struct pool *pools, long cpus, uint64_t descriptor_limit) {
    int64_t cpu_pairs = howmany(cpus, 2);
    int64_t cpu_octets = howmany(cpus, 8);
    pools[BUDGET_MEMORY].size = (int64_t)MIN(24 * MIB * (size_t)cpu_octets, MAX_MEMORY_BYTES);
    pools[BUDGET_FILES].size = (int64_t)MIN(descriptor_limit / 2, MAX_DESCRIPTORS);
    pools[BUDGET_RECORDS] = (struct pool){.size = 120 * (int64_t)NS_PER_MS * MIN(cpu_pairs, 16),
                                          .fade_ns = 4 * NS_PER_SEC};
    pools[BUDGET_SCANS] =
        (struct pool){.size = 300 * (int64_t)NS_PER_MS * cpu_octets, .fade_ns = 10 * NS_PER_SEC};
    pools[BUDGET_FIRST_READS] =
        (struct pool){.size = 8 * (int64_t)NS_PER_SEC * cpu_octets, .fade_ns = 240 * NS_PER_SEC};
    pools[BUDGET_REREADS] =
        (struct pool){.size = 400 * (int64_t)NS_PER_MS * cpu_octets, .fade_ns = 15 * NS_PER_SEC};
}

struct tenants *tenants_new(long cpus, uint64_t descriptor_limit) {
    struct tenants *tenants = calloc(1, sizeof *tenants);
    if (!tenants)
        return NULL;
    tenants->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    size_budgets(tenants->pools, cpus, descriptor_limit);
    tenants->slots[0] = (struct tenant){
        .key = {.group = &tenants->unknown_group, .uid = TENANT_NO_UID}, .tenants = tenants};
    tenants->slot_count = 1;
    return tenants;
}

static void remove_if_empty(struct tenants *tenants, struct group *group) {
    if (group->tenant_count > 0)
        return;
    HASH_DEL(tenants->groups, group);
    free(group);
}

static void vacate(struct tenants *tenants, struct tenant *tenant) {
    struct group *group = tenant->key.group;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that table.
    HASH_DEL(tenants->by_key, tenant);
    tenant->key.group = NULL;
    group->tenant_count--;
    remove_if_empty(tenants, group);
}

void tenants_free(struct tenants *tenants) {
    if (!tenants)
        return;
    for (size_t i = 1; i < tenants->slot_count; i++)
        if (tenants->slots[i].key.group)
            vacate(tenants, &tenants->slots[i]);
    free(tenants);
}

void tenants_set_budget(struct tenants *tenants, enum budget budget, int64_t size,
                        uint64_t fade_ns) {
    LOCKED(&tenants->lock);
    tenants->pools[budget].size = size;
    tenants->pools[budget].fade_ns = fade_ns;
}

static struct group *find_group(struct tenants *tenants, uint64_t id) {
    struct group *group;
    HASH_FIND(hh, tenants->groups, &id, sizeof id, group);
    if (group)
        return group;
    group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    group->id = id;
    group->number = ++tenants->group_numbers;
    HASH_ADD(hh, tenants->groups, id, sizeof id, group);
    if (HASH_WAS_ADDED(group))
        return group;
    free(group);
    return NULL;
}

static struct tenant *find_by_key(const struct tenants *tenants, struct tenant_key key) {
    struct tenant *tenant;
    HASH_FIND(hh, tenants->by_key, &key, sizeof key, tenant);
    return tenant;
}

static struct tenant *add_tenant(struct tenants *tenants, struct tenant_key key) {
    size_t slot = 1;
    while (slot < tenants->slot_count && tenants->slots[slot].key.group)
        slot++;
    if (slot == TENANTS_MAX)
        return NULL;
    struct tenant *tenant = &tenants->slots[slot];
    if (slot == tenants->slot_count) {
        tenant->tenants = tenants;
        tenants->slot_count++;
    }
    tenant->key = key;
    tenant->group_number = key.group->number;
    HASH_ADD(hh, tenants->by_key, key, sizeof key, tenant);
    if (!HASH_WAS_ADDED(tenant)) {
        tenant->key.group = NULL;
        return NULL;
    }
    key.group->tenant_count++;
    return tenant;
}

struct tenant *tenants_find(struct tenants *tenants, const struct identity *identity) {
    struct tenant_id id = tenant_id_of(identity->cgroup, identity->uid);
    LOCKED(&tenants->lock);
    struct tenant_key key = {
        .group = find_group(tenants, id.group_id), .id = id.id, .uid = identity->uid};
    if (!key.group)
        return &tenants->slots[0];
    struct tenant *tenant = find_by_key(tenants, key);
    if (!tenant && key.group->tenant_count >= MAX_TENANTS_IN_GROUP) {
        key.id = 0;
        key.uid = TENANT_NO_UID;
        tenant = find_by_key(tenants, key);
    }
    if (!tenant)
        tenant = add_tenant(tenants, key);
    if (!tenant) {
        remove_if_empty(tenants, key.group);
        return &tenants->slots[0];
    }
    snprintf(tenant->cgroup, sizeof tenant->cgroup, "%s", identity->cgroup);
    tenant->seen_ns = tenants->time_ns;
    return tenant;
}

struct tenant *tenants_guess(struct tenants *tenants, uint32_t pid) {
    LOCKED(&tenants->lock);
    struct tenant *tenant = &tenants->slots[tenants->slot_of_pid[pid % PID_SLOTS]];
    if (!tenant->key.group)
        return &tenants->slots[0];
    tenant->seen_ns = tenants->time_ns;
    return tenant;
}

void tenant_adopt_pid(struct tenant *tenant, uint32_t pid) {
    tenant->tenants->slot_of_pid[pid % PID_SLOTS] = (uint16_t)(tenant - tenant->tenants->slots);
}

struct job_owner tenant_numbers(const struct tenant *tenant) {
    return (struct job_owner){.tenant = (uint32_t)(tenant - tenant->tenants->slots),
                              .group = tenant->group_number};
}

struct resource tenant_resource(const struct tenant *tenant, enum resource_kind kind) {
    struct job_owner owner = tenant_numbers(tenant);
    return (struct resource){.kind = kind, .id = owner.tenant, .owner = owner};
}

// A job that was stuck for minutes may come back with a tenant that has been forgotten since.
static struct group *group_of(const struct tenant *tenant) {
    return tenant->key.group ? tenant->key.group : &tenant->tenants->unknown_group;
}

// Taking N leaves N less free, which is why each limit is divided by one more than its factor.
static int64_t room_without_debt(const struct tenant *tenant, enum budget budget) {
    const struct pool *pool = &tenant->tenants->pools[budget];
    int64_t free_in_pool = pool->size - pool->used;
    int64_t room_of_group = (3 * free_in_pool - group_of(tenant)->used[budget]) / 4;
    return (2 * room_of_group - tenant->accounts[budget].used) / 3;
}

static int64_t room_of(const struct tenant *tenant, enum budget budget) {
    return room_without_debt(tenant, budget) - tenant->accounts[budget].debt;
}

int64_t tenant_room(const struct tenant *tenant, enum budget budget) {
    LOCKED(&tenant->tenants->lock);
    return room_of(tenant, budget);
}

// Whether taking AMOUNT would leave it under a third of what it then uses.
static bool would_be_short(const struct tenant *tenant, enum budget budget, int64_t amount) {
    return room_of(tenant, budget) - amount < (tenant->accounts[budget].used + amount) / 3;
}

bool tenant_is_short(const struct tenant *tenant, enum budget budget) {
    LOCKED(&tenant->tenants->lock);
    return would_be_short(tenant, budget, 0);
}

static void add_use(struct tenant *tenant, enum budget budget, int64_t amount) {
    tenant->accounts[budget].used += amount;
    group_of(tenant)->used[budget] += amount;
    tenant->tenants->pools[budget].used += amount;
}

// Debt turns into use as far as there is room. A negative debt is something given back.
static void settle_debt(struct tenant *tenant, enum budget budget) {
    struct account *account = &tenant->accounts[budget];
    const struct pool *pool = &tenant->tenants->pools[budget];
    if (account->debt < 0) {
        add_use(tenant, budget, MAX(account->debt, -account->used));
        account->debt = 0;
        return;
    }
    int64_t covered = MIN(account->debt, MAX(room_without_debt(tenant, budget), 0));
    add_use(tenant, budget, covered);
    account->debt -= covered;
    if (pool->fade_ns == 0)
        return;
    double repaid_per_ns = (double)pool->size / 2 / (double)pool->fade_ns;
    account->debt = MIN(account->debt, (int64_t)(repaid_per_ns * MAX_DEBT_NS));
}

void tenant_charge(struct tenant *tenant, enum budget budget, int64_t amount) {
    LOCKED(&tenant->tenants->lock);
    tenant->accounts[budget].debt += amount;
    settle_debt(tenant, budget);
}

static void count_refusals(struct tenant *tenant, enum budget budget, uint32_t pid,
                           uint64_t count) {
    tenant->accounts[budget].refusals += count;
    tenant->accounts[budget].refused_pid = pid;
    if (!tenant->has_refusals)
        LL_PREPEND2(tenant->tenants->refused, tenant, next_refused);
    tenant->has_refusals = true;
}

void tenant_count_refusals(struct tenant *tenant, enum budget budget, uint32_t pid,
                           uint64_t count) {
    LOCKED(&tenant->tenants->lock);
    count_refusals(tenant, budget, pid, count);
}

bool tenant_claim(struct tenant *tenant, struct claim claim) {
    LOCKED(&tenant->tenants->lock);
    if (claim.amount > room_of(tenant, claim.budget) ||
        (claim.is_greedy && would_be_short(tenant, claim.budget, claim.amount))) {
        count_refusals(tenant, claim.budget, claim.pid, 1);
        return false;
    }
    add_use(tenant, claim.budget, claim.amount);
    return true;
}

bool tenants_take_refusal(struct tenants *tenants, struct refusal *refusal) {
    LOCKED(&tenants->lock);
    for (struct tenant *tenant; (tenant = tenants->refused);) {
        for (enum budget budget = 0; budget < BUDGETS; budget++) {
            struct account *account = &tenant->accounts[budget];
            if (account->refusals == 0)
                continue;
            *refusal = (struct refusal){.budget = budget,
                                        .tenant_id = tenant->key.id,
                                        .uid = (uint32_t)tenant->key.uid,
                                        .pid = account->refused_pid,
                                        .count = account->refusals};
            memcpy(refusal->cgroup, tenant->cgroup, sizeof refusal->cgroup);
            account->refusals = 0;
            return true;
        }
        tenant->has_refusals = false;
        tenants->refused = tenant->next_refused;
    }
    return false;
}

// Returns whether it still holds or owes anything.
static bool let_fade(struct tenant *tenant, uint64_t step_ns) {
    bool is_in_use = tenant->has_refusals;
    for (enum budget budget = 0; budget < BUDGETS; budget++) {
        const struct account *account = &tenant->accounts[budget];
        uint64_t fade_ns = tenant->tenants->pools[budget].fade_ns;
        if (fade_ns != 0 && account->used > 0) {
            double fraction = (double)step_ns / (double)fade_ns;
            double faded = (double)account->used * fraction + 1;
            add_use(tenant, budget, -(int64_t)MIN(faded, (double)account->used));
        }
        settle_debt(tenant, budget);
        is_in_use |= fade_ns == 0 && account->used + account->debt > 0;
    }
    return is_in_use;
}

static void forget(struct tenants *tenants, struct tenant *tenant) {
    for (enum budget budget = 0; budget < BUDGETS; budget++) {
        add_use(tenant, budget, -tenant->accounts[budget].used);
        tenant->accounts[budget].debt = 0;
    }
    vacate(tenants, tenant);
}

void tenants_advance(struct tenants *tenants, uint64_t time_ns) {
    LOCKED(&tenants->lock);
    if (time_ns < tenants->time_ns + MIN_STEP_NS)
        return;
    uint64_t step_ns = time_ns - tenants->time_ns;
    tenants->time_ns = time_ns;
    for (size_t i = 0; i < tenants->slot_count; i++) {
        struct tenant *tenant = &tenants->slots[i];
        if (!tenant->key.group)
            continue;
        if (let_fade(tenant, step_ns))
            tenant->seen_ns = time_ns;
        else if (i > 0 && time_ns - tenant->seen_ns > FORGET_NS)
            forget(tenants, tenant);
    }
}

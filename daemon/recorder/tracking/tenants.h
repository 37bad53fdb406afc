// Tenants, and the budgets that they share. A tenant is one user in one unit, pod or login slice,
// as core/process/tenant_id.h has it. A group is all the tenants that one unit or user can make.
//
// A budget is never handed out in full. A group may hold three times what is still free of it, and
// a tenant twice what its group may still take. So one tenant alone gets half, a few get nearly
// all, and a newcomer always finds some. Any thread may call these functions.
#pragma once

#include "core/process/procfs.h"
#include "daemon/base/opener.h"

#define TENANTS_MAX 4096
#define TENANT_CGROUP_BYTES 256

enum budget {
    // What is held until it is given back.
    BUDGET_MEMORY, // Bytes of the tables of processes, mappings and files.
    BUDGET_FILES,  // Descriptors.
    // What was spent lately, and is forgotten over time.
    BUDGET_RECORDS,     // Nominal nanoseconds of following side-band records.
    BUDGET_SCANS,       // Nominal nanoseconds of reading and copying processes' mappings.
    BUDGET_FIRST_READS, // The resolver's time on files that are new to it.
    BUDGET_REREADS,     // Its time on files that it has read before.
    BUDGET_HISTORY,     // Bytes, beyond what ordinary samples take.
    BUDGET_WAITS,       // Kept in the kernel. Only its refusals come here.
    BUDGETS
};

const char *budget_name(enum budget budget);

struct tenants;
struct tenant;

struct tenants *tenants_new(long cpus, uint64_t descriptor_limit);
void tenants_free(struct tenants *tenants);

// What is spent of it fades with the time constant FADE_NS.
void tenants_set_budget(struct tenants *tenants, enum budget budget, int64_t size,
                        uint64_t fade_ns);
// Lets spending fade up to TIME_NS, and forgets tenants that hold nothing.
void tenants_advance(struct tenants *tenants, uint64_t time_ns);

// Never NULL: what can't be told apart shares a tenant. It stays the same tenant for as long as it
// holds any memory.
struct tenant *tenants_find(struct tenants *tenants, const struct identity *identity);
// A quick guess, for where only a pid is known: the tenant last set for it, or for one like it.
struct tenant *tenants_guess(struct tenants *tenants, uint32_t pid);
void tenant_adopt_pid(struct tenant *tenant, uint32_t pid);

// The tenant's number is below TENANTS_MAX.
struct job_owner tenant_numbers(const struct tenant *tenant);

// For the kinds of resource that go by tenant.
struct resource tenant_resource(const struct tenant *tenant, enum resource_kind kind);

// How much more it may take. Negative if it has overdrawn.
int64_t tenant_room(const struct tenant *tenant, enum budget budget);
// Whether it has used most of what it could have.
bool tenant_is_short(const struct tenant *tenant, enum budget budget);

// Counts an amount whether or not there is room. A negative one gives it back. What is past the
// tenant's room is its own debt, and leaves the others no less.
void tenant_charge(struct tenant *tenant, enum budget budget, int64_t amount);

struct claim {
    enum budget budget;
    int64_t amount;
    uint32_t pid; // To name in a refusal.
    // By a process that has had a lot already. It leaves some for the tenant's other processes.
    bool is_greedy;
};

// Charges the amount if there is room for it, and otherwise counts a refusal.
bool tenant_claim(struct tenant *tenant, struct claim claim);
void tenant_count_refusals(struct tenant *tenant, enum budget budget, uint32_t pid, uint64_t count);

struct refusal {
    enum budget budget;
    uint64_t tenant_id; // With the uid, it tells tenants apart.
    uint32_t uid;       // UINT32_MAX if not known.
    char cgroup[TENANT_CGROUP_BYTES];
    uint32_t pid; // The last one refused.
    uint64_t count;
};

// Takes one tenant's count for one budget. False when there are no more.
bool tenants_take_refusal(struct tenants *tenants, struct refusal *refusal);

// Which tenant a process belongs to, for budgets and for rules' limits. Users make
// cgroups at will below their own slice or unit, so nothing below those tells tenants apart. Plain
// values, for any thread.
#pragma once

#include "core/base/base.h"

#define TENANT_NO_UID UINT32_MAX
#define TENANT_NAME_BYTES 288

struct tenant_id {
    char name[TENANT_NAME_BYTES]; // "user 1000", "db.service" or "db.service (user 999)"
    uint64_t id;
    uint64_t group_id; // The same for all the tenants that one unit or user can make.
};

// CGROUP is a path, or only the outermost unit of one. It is empty if it is not known.
struct tenant_id tenant_id_of(const char *cgroup, uint32_t uid);
struct tenant_id tenant_id_of_user(uint32_t uid);

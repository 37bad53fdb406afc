#include "core/process/tenant_id.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

// Without systemd's names, this reaches a container or a pod: /kubepods/burstable/pod1.
#define MAX_DEPTH 3

struct name {
    char text[TENANT_NAME_BYTES];
};

static struct name name_of_user(uint32_t uid) {
    struct name name;
    snprintf(name.text, sizeof name.text, "user %u", uid);
    return name;
}

static struct tenant_id make_tenant(const char *place, uint32_t uid, const char *group) {
    struct tenant_id tenant = {.group_id = XXH3_64bits(group, strlen(group))};
    if (uid == 0 || uid == TENANT_NO_UID)
        snprintf(tenant.name, sizeof tenant.name, "%.256s", place);
    else
        snprintf(tenant.name, sizeof tenant.name, "%.256s (user %u)", place, uid);
    tenant.id = XXH3_64bits(tenant.name, strlen(tenant.name));
    return tenant;
}

struct tenant_id tenant_id_of_user(uint32_t uid) {
    struct name user = name_of_user(uid);
    return make_tenant(user.text, TENANT_NO_UID, user.text);
}

// For user-1000.slice and user@1000.service.
static bool is_of_user(const char *name, uint32_t *uid) {
    const char *digits = NULL;
    if (ends_with(name, ".slice"))
        digits = after_prefix(name, "user-");
    else if (ends_with(name, ".service"))
        digits = after_prefix(name, "user@");
    if (!digits)
        return false;
    char *end;
    *uid = (uint32_t)strtoul(digits, &end, 10);
    return end > digits && end == strrchr(name, '.');
}

// A pod's slice outlives its containers, which get a new scope at each restart.
static bool is_unit_or_pod(const char *name) {
    if (ends_with(name, ".slice"))
        return after_prefix(name, "kubepods-") && strstr(name, "-pod");
    return ends_with(name, ".service") || ends_with(name, ".scope") || ends_with(name, ".socket") ||
           ends_with(name, ".mount") || ends_with(name, ".swap");
}

// The first MAX_DEPTH names of the path.
static struct name top_of(const char *cgroup) {
    const char *end = cgroup;
    for (int depth = 0; depth < MAX_DEPTH && *end; depth++)
        end = strchrnul(end + 1, '/');
    struct name top;
    snprintf(top.text, sizeof top.text, "%.*s", (int)(end - cgroup), cgroup);
    return top;
}

struct tenant_id tenant_id_of(const char *cgroup, uint32_t uid) {
    for (const char *at = cgroup; *at;) {
        at += strspn(at, "/");
        size_t length = strcspn(at, "/");
        struct name name;
        snprintf(name.text, sizeof name.text, "%.*s", (int)length, at);
        at += length;

        uint32_t owner;
        if (is_of_user(name.text, &owner))
            return tenant_id_of_user(owner);
        // A user can open any number of sessions.
        if (after_prefix(name.text, "session-") && uid != TENANT_NO_UID)
            return tenant_id_of_user(uid);
        if (is_unit_or_pod(name.text))
            return make_tenant(name.text, uid, name.text);
    }
    if (!*cgroup)
        return make_tenant("an unknown cgroup", uid, "");
    struct name top = top_of(cgroup);
    if (uid == 0 || uid == TENANT_NO_UID)
        return make_tenant(top.text, uid, top.text);
    return make_tenant(top.text, uid, name_of_user(uid).text);
}

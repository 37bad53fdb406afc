#include "core/files/naming.h"

#include "core/format/snapshot.h"

#include <ctype.h>
#include <sys/utsname.h>

#define AUTOMATIC "-auto"
#define MAX_TRIES 1000

struct naming naming_make(const char *host, uint64_t wall_ns, bool is_automatic) {
    struct naming naming = {.wall_ns = wall_ns, .is_automatic = is_automatic};
    struct utsname names;
    uname(&names);
    snprintf(naming.host, sizeof naming.host, "%s", host ?: names.nodename);
    for (char *at = naming.host; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == naming.host || !strchr(".-", *at)))
            *at = '_';
    return naming;
}

int naming_publish(const struct naming *naming, struct draft *draft, char name[NAME_MAX + 1]) {
    struct tm fields;
    char date[32];
    strftime(date, sizeof date, "%Y%m%dT%H%M%S",
             gmtime_r(&(time_t){(time_t)(naming->wall_ns / NS_PER_SEC)}, &fields));
    int r = -EEXIST;
    for (int tries = 0; tries < MAX_TRIES && r == -EEXIST; tries++) {
        snprintf(name, NAME_MAX + 1, "%s-%s.%03uZ%s%s%.0d" SNAPSHOT_SUFFIX, naming->host, date,
                 (unsigned)(naming->wall_ns / NS_PER_MS % 1000),
                 naming->is_automatic ? AUTOMATIC : "", tries ? "_" : "", tries);
        r = draft_publish(draft, name, false);
    }
    return r;
}

bool naming_matches(const struct naming *naming, const char *name, bool *is_automatic) {
    const char *at = after_prefix(name, naming->host);
    if (!at)
        return false;
    for (const char *shape = "-########T######.###Z"; *shape; shape++, at++)
        if (*shape == '#' ? !isdigit((unsigned char)*at) : *at != *shape)
            return false;
    *is_automatic = after_prefix(at, AUTOMATIC);
    at += *is_automatic ? strlen(AUTOMATIC) : 0;
    if (at[0] == '_' && isdigit((unsigned char)at[1]))
        at += 1 + strspn(at + 1, "0123456789");
    return streq(at, SNAPSHOT_SUFFIX);
}

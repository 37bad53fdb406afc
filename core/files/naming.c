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
    snprintf(naming.host, sizeof naming.host, "%s", host ? host : names.nodename);
    for (char *at = naming.host; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == naming.host || !strchr(".-", *at)))
            *at = '_';
    return naming;
}

int naming_publish(const struct naming *naming, struct draft *draft, char name[NAME_MAX + 1]) {
    time_t seconds = (time_t)(naming->wall_ns / NS_PER_SEC);
    unsigned milliseconds = (unsigned)(naming->wall_ns / NS_PER_MS % 1000);
    struct tm fields;
    char date[32];
    strftime(date, sizeof date, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &fields));
    int r = -EEXIST;
    for (int tries = 0; tries < MAX_TRIES && r == -EEXIST; tries++) {
        char number[16] = "";
        if (tries > 0)
            snprintf(number, sizeof number, "_%d", tries);
        snprintf(name, NAME_MAX + 1, "%s-%s.%03uZ%s%s" SNAPSHOT_SUFFIX, naming->host, date,
                 milliseconds, naming->is_automatic ? AUTOMATIC : "", number);
        r = draft_publish(draft, name, false);
    }
    return r;
}

// Whether TEXT is all that may follow the host in a name.
static bool is_rest_of_name(const char *text, bool *is_automatic) {
    for (const char *shape = "-########T######.###Z"; *shape; shape++, text++) {
        bool fits = *shape == '#' ? isdigit((unsigned char)*text) : *text == *shape;
        if (!fits)
            return false;
    }
    const char *after_mark = after_prefix(text, AUTOMATIC);
    if (after_mark)
        text = after_mark;
    if (text[0] == '_' && isdigit((unsigned char)text[1]))
        text += 1 + strspn(text + 1, "0123456789");
    if (!streq(text, SNAPSHOT_SUFFIX))
        return false;
    *is_automatic = after_mark != NULL;
    return true;
}

bool naming_parse(const char *name, char host[NAMING_HOST_BYTES], bool *is_automatic) {
    for (int length = 0; name[length] && length < NAMING_HOST_BYTES; length++) {
        if (is_rest_of_name(name + length, is_automatic)) {
            snprintf(host, NAMING_HOST_BYTES, "%.*s", length, name);
            return true;
        }
    }
    return false;
}

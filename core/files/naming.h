// The names of snapshots: HOST-20270102T143107.123Z[-auto][_N].profsnap. They are unique across a
// fleet and sort by time, and say which host made the file and whether a rule did.
#pragma once

#include "core/files/draft.h"

#define NAMING_HOST_BYTES 65

struct naming {
    char host[NAMING_HOST_BYTES];
    uint64_t wall_ns;
    bool is_automatic;
};

// HOST may hold any bytes. NULL means this machine.
struct naming naming_make(const char *host, uint64_t wall_ns, bool is_automatic);

// Publishes DRAFT under the first such name that is free, and puts that in NAME.
int naming_publish(const struct naming *naming, struct draft *draft, char name[NAME_MAX + 1]);

// Whether NAME is such a name. If so, the other two are set.
bool naming_parse(const char *name, char host[NAMING_HOST_BYTES], bool *is_automatic);

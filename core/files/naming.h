// The names of snapshots: HOST-20270102T143107.123Z[-auto][_N].profsnap. They are unique across a
// fleet and sort by time, and retention learns what it needs without opening the files.
#pragma once

#include "core/files/draft.h"

struct naming {
    char host[65];
    uint64_t wall_ns;
    bool is_automatic;
};

// HOST may hold any bytes. NULL means this machine.
struct naming naming_make(const char *host, uint64_t wall_ns, bool is_automatic);

// Publishes DRAFT under the first such name that is free, and puts that in NAME.
int naming_publish(const struct naming *naming, struct draft *draft, char name[NAME_MAX + 1]);

// Whether NAME is one of that host's.
bool naming_matches(const struct naming *naming, const char *name, bool *is_automatic);

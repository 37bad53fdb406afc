// A file that has a hidden name until it is whole and on disk. Its writer holds a lock on it, which
// tells it from the leftovers of a writer that was killed.
#pragma once

#include "core/base/base.h"

#include <sys/types.h>

struct draft {
    int folder_fd; // Borrowed.
    int fd;
    char name[48]; // Empty once it is published.
};

#define DRAFT_NONE ((struct draft){.fd = -1})

int draft_open(struct draft *draft, int folder_fd, mode_t mode);
// Syncs the file, gives it NAME, and syncs the folder. After -EEXIST, try another name.
int draft_publish(struct draft *draft, const char *name, bool may_replace);
// Removes the file, unless it was published.
void draft_release(struct draft *draft);

// Removes NAME if it is a draft that nobody is writing. Returns whether it did.
bool draft_remove_if_stale(int folder_fd, const char *name);

// The files that a command line names. A folder stands for the snapshots in it.
#pragma once

#include "client/view/support.h"

struct listed_file {
    const char *path;
    bool is_from_folder; // Then it is read only if it is a regular file.
};

// A table of struct listed_file. Warns of what it passes over, and exits if a folder has no
// snapshot.
struct table file_list_make(char *const *paths, size_t count);
void file_list_release(struct table *files);

// Where `snapshot -o` puts what it gets.
#pragma once

#include "client/ctl/connection.h"

struct fetch_target {
    const char *path; // A file, a folder or "-". NULL without -o.
    bool force;       // Replace a snapshot that is there. Any other file is replaced anyway.
};

// Makes the folder, if the path must be one, and finds a bad path before a snapshot is taken for
// it.
int fetch_prepare(struct fetch_target target, bool must_be_folder, struct error *error);

// Checks the reply's file, writes it durably, and adds "path" to the reply. In a folder it is named
// for HOST, which is NULL for this one.
int fetch_save(struct fetch_target target, const char *host, struct reply *reply,
               struct error *error);

// Where `snapshot -o` puts what it gets.
#pragma once

#include "client/ctl/connection.h"

// Makes the folder, if PATH must be one, and finds a bad PATH before a snapshot is taken for it.
int fetch_prepare(const char *path, bool must_be_folder, struct error *error);

// Checks the reply's file, writes it durably, and adds "path" to the reply. In a folder it is named
// for HOST, which is NULL for this one.
int fetch_save(const char *path, const char *host, struct reply *reply, struct error *error);

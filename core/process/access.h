// Whether a process could open a file itself. The daemon can read everything, and must not lend
// that to whoever chooses a name. In doubt, such as under an ACL, the answer is no.
#pragma once

#include "core/base/base.h"

#define CREDENTIALS_MAX_GROUPS 64

struct credentials {
    uint32_t uid;
    size_t group_count;
    uint32_t groups[CREDENTIALS_MAX_GROUPS];
};

// Someone who may read only what everyone may.
#define CREDENTIALS_OF_ANYONE ((struct credentials){.uid = UINT32_MAX})

// Those that the thread uses for files. CREDENTIALS stay as they are if it is gone.
void credentials_read(int proc_fd, uint32_t tid, struct credentials *credentials);

// Whether they may do WANTED, which is R_OK or X_OK, to the file. HANDLE may be an O_PATH one.
bool access_permits(const struct credentials *credentials, int handle, int wanted);

// An O_PATH handle for PATH, taking ROOT_FD for the root, or -errno. -EACCES if they may not search
// a folder on the way, which includes the way that any symbolic link leads.
int access_walk(const struct credentials *credentials, int root_fd, const char *path);

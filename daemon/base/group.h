// The group profd, which gets the control socket and the snapshots.
#pragma once

#include <sys/types.h>

// Asks the name service, with a deadline. Call it once, before any thread starts. 0, also if there
// is no such group, or -errno.
int group_look_up(void);

// For any thread. -1 if the group is not known, which chown takes as no change.
gid_t group_id(void);

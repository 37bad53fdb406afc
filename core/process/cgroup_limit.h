// The memory limit of our own cgroup.
#pragma once

#include "core/base/base.h"

// Its memory.max, or UINT64_MAX if there is none. ROOT_FD is the folder that holds proc/ and sys/.
uint64_t cgroup_memory_limit(int root_fd);

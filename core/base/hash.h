// uthash and utlist, set up to survive a failed allocation. Include this, never uthash.h.
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

// After HASH_ADD: whether the item went in.
#define HASH_WAS_ADDED(item) ((item)->hh.tbl != NULL)

// Which snapshots give way to a new one. Only this host's own are ever deleted: automatic ones
// first, then, and only for a requested one, requested ones over a day old. Never a kept one.
// For the background job that saves the new one.
#pragma once

#include "core/base/error.h"
#include "daemon/config/config.h"
#include "daemon/snapshots/folder/inventory.h"

struct retention {
    const struct snapshots_config *config;
    int folder_fd;
    struct inventory *inventory; // Taken anew if it is out of date.
    uint64_t size_bytes;         // Of the new snapshot.
    bool is_automatic;
    bool is_disk_full; // A write has just failed for lack of room.
};

// Deletes nothing unless that makes enough room. Otherwise -ENOSPC, with the limit and the remedy.
int retention_make_room(const struct retention *retention, struct error *error);

// Reads what is left of a checkpoint, whose last write may have been cut off anywhere. For
// background jobs.
#pragma once

#include "daemon/snapshots/folder/checkpoint.h"

struct checkpoint_remains {
    json_object *header; // Without reasons. NULL if no write was ever completed.
    struct buffer chunks;
    size_t missing_blocks;
};

int checkpoint_read(const struct checkpoint *checkpoint, struct checkpoint_remains *remains);
void checkpoint_remains_release(struct checkpoint_remains *remains);

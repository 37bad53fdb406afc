// Address spaces, and the commands that keep the resolver's copies of them equal.
#pragma once

#include "daemon/recorder/tracking/processes.h"

struct space *space_new(struct processes *table);
struct space *space_copy(const struct space *space);
void space_unref(struct space *space);

int space_map(struct space *space, struct range range);

// Appends what the resolver needs before it gets a sample in this space.
void space_put_commands(struct space *space, struct buffer *commands);

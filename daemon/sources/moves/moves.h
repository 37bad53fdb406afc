// Code that mremap moves. perf reports nothing of that, so such code would take the names of
// whatever was last mapped at its new place. It needs BPF, and without that does nothing.
#pragma once

#include "daemon/recorder/source.h"

extern const struct source_type source_moves;

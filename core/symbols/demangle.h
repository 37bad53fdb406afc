#pragma once

#include "core/format/chunk.h"

struct demangled {
    char text[CHUNK_MAX_STRING_BYTES + 1];
};

// The C++ or Rust name without its parameters or hash, cut to fit OUT. Any other name as it is.
const char *demangle(const char *name, struct demangled *out);

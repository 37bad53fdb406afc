// Checks a call's parameters before its method sees them. For the main thread.
#pragma once

#include "daemon/control/control.h"

#define PARAMETERS_MAX 4

struct parameter {
    const char *name; // NULL after the last.
    json_type type;
    uint64_t most; // A number's value, or a string's length.
    bool is_required;
};

// Returns whether GIVEN, which may be NULL, is right. If not, it has failed the call.
bool parameters_check(const struct parameter known[PARAMETERS_MAX], json_object *given,
                      struct call *call);

// A message for a person, carried beside a -errno result up to the program that prints it once.
#pragma once

#include "core/base/base.h"

struct error {
    char text[768];
};

void error_format(struct error *error, const char *format, ...) PRINTF(2, 3);

// Stores the message and yields CODE, a negative errno. The message may quote error->text.
#define error_set(error, code, ...)                                                                \
    ({                                                                                             \
        int code_ = (code);                                                                        \
        error_format((error), __VA_ARGS__);                                                        \
        code_;                                                                                     \
    })

// Capabilities: asking for them and giving them up. Both concern only the calling thread, so they
// are dropped only in a child that has no other.
#pragma once

#include <stdbool.h>
#include <sys/capability.h>

bool privileges_has(cap_value_t capability);

enum privileges_user {
    PRIVILEGES_SAME_USER,
    PRIVILEGES_ROOT_TO_NOBODY, // Any other user stays who they are.
};

// Gives up every capability, so that no exec brings one back, not even root's. 0 or -errno.
int privileges_drop(enum privileges_user user);

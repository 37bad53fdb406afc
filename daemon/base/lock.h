// Locking that ends with its block. No lock in the daemon is held while anything can block.
#pragma once

#include "core/base/base.h"

#include <pthread.h>

// Holds the mutex to the end of the block.
#define LOCKED(mutex)                                                                              \
    CLEANUP(mutex_unlockp)                                                                         \
    __attribute__((unused)) pthread_mutex_t *locked_ = (pthread_mutex_lock(mutex), (mutex))

static inline void mutex_unlockp(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

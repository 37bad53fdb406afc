// Starts the daemon's threads, each with a name and a small stack.
#pragma once

#include <pthread.h>

// With THREAD NULL, the thread is detached.
int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument);

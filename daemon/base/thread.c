#include "daemon/base/thread.h"

#include "core/base/base.h"

// The largest frames hold a 64 KiB copy buffer.
#define THREAD_STACK_BYTES MIB

int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t started;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int r = pthread_create(&started, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    if (r != 0)
        return -r;
    pthread_setname_np(started, name);
    if (thread)
        *thread = started;
    else
        pthread_detach(started);
    return 0;
}

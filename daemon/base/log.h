// Messages go to the journal when systemd has connected it, and otherwise to standard error.
// Any thread may log. After log_start, that neither blocks nor allocates: the line joins a bounded
// queue for the log's own thread. Lines that find it full are dropped, counted and reported.
#pragma once

#include "core/base/base.h"

#include <syslog.h>

// What `journalctl MESSAGE_ID=...` finds. profd(8) lists them.
#define MESSAGE_STARTED "MESSAGE_ID=ebe5e4692a03479da4178dacf913d671"
#define MESSAGE_RELOADED "MESSAGE_ID=a709a202a8ec4e9094b0e43cbdb32509"
#define MESSAGE_NOT_RELOADED "MESSAGE_ID=00c1fc9585bc4af2ba6d6d706abe39bd"
#define MESSAGE_STALLED "MESSAGE_ID=d432c2575b55402280f586260374ac58"
#define MESSAGE_SAVED "MESSAGE_ID=aec55de9ce824a1993c914d0781d89a0"
#define MESSAGE_NOT_SAVED "MESSAGE_ID=394f6753a49a4cc6bc64e71b7192658d"
#define MESSAGE_DELETED "MESSAGE_ID=3b71909b4eeb4c7c80473e56e918a934"
#define MESSAGE_RULE_FIRED "MESSAGE_ID=9e44c53f62314846be729ddda00d29c3"
#define MESSAGE_HOOK_FAILED "MESSAGE_ID=a3d63ea9cb584739a64d3e8833c3c43b"

// Until this is called, lines are written at once. 0 or -errno.
int log_start(void);
// Before the process ends. It gives up on a log that nobody reads.
void log_flush(void);
uint64_t log_dropped_lines(void);

#define LOG_FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Returned by value, so that `log_field(...).text` can be one of LOG_FIELDS.
struct log_field {
    char text[2048];
};

struct log_field log_field(const char *format, ...) PRINTF(1, 2);

// FIELDS is NULL, or a NULL-ended list of "NAME=value" for the journal.
void log_fields(int priority, const char *const *fields, const char *format, ...) PRINTF(3, 4);

#define log_error(...) log_fields(LOG_ERR, NULL, __VA_ARGS__)
#define log_warning(...) log_fields(LOG_WARNING, NULL, __VA_ARGS__)
#define log_info(...) log_fields(LOG_INFO, NULL, __VA_ARGS__)

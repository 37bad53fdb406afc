// Messages go to the journal when systemd has connected it, and otherwise to standard error.
#pragma once

#include "core/base/base.h"

#include <syslog.h>

// FIELDS is NULL, or a NULL-ended list of "NAME=value" for the journal.
void log_fields(int priority, const char *const *fields, const char *format, ...) PRINTF(3, 4);

#define log_error(...) log_fields(LOG_ERR, NULL, __VA_ARGS__)
#define log_warning(...) log_fields(LOG_WARNING, NULL, __VA_ARGS__)
#define log_info(...) log_fields(LOG_INFO, NULL, __VA_ARGS__)

// The reply to Status. It is made on the main thread, from memory and /proc alone.
#pragma once

#include "core/base/json.h"

struct daemon;

json_object *status_describe(const struct daemon *daemon);

// The daemon's replies as text.
#pragma once

#include "core/base/json.h"

void show_status(json_object *reply);
void show_list(json_object *reply);

// In prometheus.c. With REPLY NULL, says only that nothing is being recorded.
void show_prometheus(json_object *reply);

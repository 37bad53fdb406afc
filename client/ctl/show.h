// The daemon's replies as text for a person.
#pragma once

#include "core/base/json.h"

void show_path(json_object *reply);
void show_status(json_object *reply);
void show_list(json_object *reply);

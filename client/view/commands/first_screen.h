// What `profview FILE` prints.
#pragma once

#include "client/view/commands/phrases.h"

void first_screen_print(struct request *request);
json_object *first_screen_json(struct request *request, const struct overview *overview);

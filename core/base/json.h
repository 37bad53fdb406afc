// Building and reading json-c values without a check after every call.
#pragma once

#include "core/base/base.h"

#include <json-c/json.h>

DEFINE_CLEANUP(json_object, json_object_put)

// Each builder takes the address of an object or array. If memory runs out, it frees that value
// and leaves NULL, which later calls pass over. So one check at the end covers the whole tree.
// They take ownership of VALUE, and a NULL VALUE counts as such a failure.
void json_set(json_object **object, const char *key, json_object *value);
void json_push(json_object **array, json_object *value);
void json_set_null(json_object **object, const char *key);

// A string of valid UTF-8 from any bytes.
json_object *json_new_text(const char *text);

static inline void json_set_text(json_object **object, const char *key, const char *text) {
    json_set(object, key, json_new_text(text));
}

static inline void json_set_int(json_object **object, const char *key, int64_t value) {
    json_set(object, key, json_object_new_int64(value));
}

static inline void json_set_bool(json_object **object, const char *key, bool value) {
    json_set(object, key, json_object_new_boolean(value));
}

// The readers accept NULL and any type. What is absent or of another type reads as NULL, "" or 0.
json_object *json_get(json_object *object, const char *key, json_type type);
const char *json_get_text(json_object *object, const char *key);
int64_t json_get_int(json_object *object, const char *key);
bool json_get_bool(json_object *object, const char *key);
size_t json_length(json_object *array);

// One line, owned by VALUE. NULL if VALUE is NULL or memory runs out.
const char *json_serialize(json_object *value);

// NULL unless the bytes are exactly one JSON object. errno is ENOMEM if memory ran out.
json_object *json_parse_object(const char *text, size_t size);

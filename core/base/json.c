#include "core/base/json.h"

#include "core/base/text.h"

#include <limits.h>

static void give_up(json_object **parent, json_object *value) {
    json_object_put(value);
    json_object_put(TAKE(*parent));
}

void json_set(json_object **object, const char *key, json_object *value) {
    if (!*object || !value || json_object_object_add(*object, key, value) < 0)
        give_up(object, value);
}

void json_push(json_object **array, json_object *value) {
    if (!*array || !value || json_object_array_add(*array, value) < 0)
        give_up(array, value);
}

void json_set_null(json_object **object, const char *key) {
    if (*object && json_object_object_add(*object, key, NULL) < 0)
        give_up(object, NULL);
}

json_object *json_new_text(const char *text) {
    CLEANUP(buffer_release) struct buffer clean = {0};
    text_put_utf8(&clean, text);
    return clean.failed ? NULL : json_object_new_string((const char *)clean.data);
}

json_object *json_get(json_object *object, const char *key, json_type type) {
    json_object *value = NULL;
    if (!json_object_is_type(object, json_type_object))
        return NULL;
    json_object_object_get_ex(object, key, &value);
    return json_object_is_type(value, type) ? value : NULL;
}

const char *json_get_text(json_object *object, const char *key) {
    json_object *value = json_get(object, key, json_type_string);
    return value ? json_object_get_string(value) : "";
}

int64_t json_get_int(json_object *object, const char *key) {
    return json_object_get_int64(json_get(object, key, json_type_int));
}

bool json_get_bool(json_object *object, const char *key) {
    return json_object_get_boolean(json_get(object, key, json_type_boolean));
}

size_t json_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

const char *json_serialize(json_object *value) {
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    errno = 0;
    const char *text = value ? json_object_to_json_string_ext(value, flags) : NULL;
    // json-c leaves out what it has no memory for, and still reports success.
    return errno == ENOMEM ? NULL : text;
}

// json-c 0.16 crashes on a value whose key it had no memory for. So it gets the text in pieces that
// end before each value, and no more once an allocation has failed.
static json_object *parse_in_pieces(json_tokener *tokener, const char *text, const char *end) {
    for (;;) {
        const char *colon = memchr(text, ':', (size_t)(end - text));
        size_t size = (size_t)((colon ? colon + 1 : end) - text);
        json_object *value = json_tokener_parse_ex(tokener, text, (int)size);
        if (errno == ENOMEM || text + json_tokener_get_parse_end(tokener) != end)
            json_object_put(TAKE(value));
        text += size;
        if (errno == ENOMEM || text == end ||
            json_tokener_get_error(tokener) != json_tokener_continue)
            return value;
    }
}

json_object *json_parse_object(const char *text, size_t size) {
    errno = 0;
    json_tokener *tokener = size > 0 && size < INT_MAX ? json_tokener_new() : NULL;
    if (!tokener)
        return NULL;
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *value = parse_in_pieces(tokener, text, text + size);
    if (!json_object_is_type(value, json_type_object))
        json_object_put(TAKE(value));
    json_tokener_free(tokener);
    return value;
}

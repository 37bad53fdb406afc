#include "daemon/control/parameters.h"

static bool is_valid(const struct parameter *parameter, json_object *value) {
    if (!value)
        return !parameter->is_required;
    if (!json_object_is_type(value, parameter->type))
        return false;
    if (parameter->type == json_type_int)
        return (uint64_t)json_object_get_int64(value) <= parameter->most;
    // A NUL inside would cut it short.
    if (parameter->type == json_type_string)
        return strlen(json_object_get_string(value)) == (size_t)json_object_get_string_len(value);
    return true;
}

static bool is_known(const struct parameter *known, const char *name) {
    for (size_t i = 0; i < PARAMETERS_MAX && known[i].name; i++)
        if (streq(known[i].name, name))
            return true;
    return false;
}

static bool refuse(struct call *call, const char *name) {
    call_fail(call, SERVICE_INTERFACE ".InvalidParameter", "parameter", name);
    return false;
}

static bool check_one(const struct parameter *parameter, json_object *given, struct call *call) {
    if (parameter->type == json_type_string &&
        strlen(json_get_text(given, parameter->name)) > parameter->most) {
        struct error error;
        error_format(&error, "the %s is longer than %ju bytes. Shorten it", parameter->name,
                     (uintmax_t)parameter->most);
        call_fail_with(call, error.text);
        return false;
    }
    if (!is_valid(parameter, json_object_object_get(given, parameter->name)))
        return refuse(call, parameter->name);
    return true;
}

bool parameters_check(const struct parameter known[PARAMETERS_MAX], json_object *given,
                      struct call *call) {
    for (size_t i = 0; i < PARAMETERS_MAX && known[i].name; i++)
        if (!check_one(&known[i], given, call))
            return false;
    if (!given)
        return true;
    json_object_object_foreach (given, name, value)
        if (value && !is_known(known, name))
            return refuse(call, name);
    return true;
}

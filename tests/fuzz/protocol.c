// A client's bytes on the control socket, arriving in pieces. Any text must survive an echo.
#include "core/protocol/varlink.h"
#include "tests/fuzz/fuzz.h"

#define LIMIT_BYTES 2048
#define PIECE_BYTES 61

static void echo(json_object *request) {
    CLEANUP(buffer_release) struct buffer output = {0};
    CLEANUP(json_object_putp) json_object *reply = NULL;
    json_object *parameters = json_get(request, "parameters", json_type_object);
    json_object *details = json_object_new_object();
    json_set_text(&details, "reason", json_get_text(parameters, "reason"));
    json_set_int(&details, "last_ns", json_get_int(parameters, "last_ns"));
    varlink_put(&output, "error", json_get_text(request, "method"), details);
    REQUIRE(varlink_take(&output, SIZE_MAX, &reply) == 0 && output.size == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(buffer_release) struct buffer input = {0};
    int r = -EAGAIN;
    for (size_t offset = 0; offset < size && r != -EMSGSIZE; offset += PIECE_BYTES) {
        buffer_put(&input, data + offset, MIN(size - offset, PIECE_BYTES));
        do {
            CLEANUP(json_object_putp) json_object *request = NULL;
            r = varlink_take(&input, LIMIT_BYTES, &request);
            if (r == 0)
                echo(request);
        } while (r == 0 || r == -EBADMSG);
        REQUIRE(r == -EMSGSIZE || input.size <= LIMIT_BYTES);
    }
    return 0;
}

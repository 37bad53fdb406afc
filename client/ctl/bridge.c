// The far end of `profctl -H`.
#include "client/ctl/connection.h"
#include "core/base/io.h"

// The near end keeps the time. This only keeps an orphan from waiting for ever.
#define TIMEOUT_NS (2 * VARLINK_MAX_AFTER_NS)

// -ENODATA at the end of the input.
static int read_request(struct buffer *input, json_object **request) {
    for (;;) {
        int r = varlink_take(input, VARLINK_MAX_REQUEST_BYTES, request);
        if (r != -EAGAIN)
            return r;
        uint8_t *end = buffer_reserve(input, 4 * KIB);
        ssize_t count = end ? read(STDIN_FILENO, end, 4 * KIB) : -1;
        if (count <= 0)
            return count < 0 ? last_error() : -ENODATA;
        input->size += (size_t)count;
    }
}

static int write_reply(struct reply *reply) {
    if (reply->file.size > 0)
        json_set_int(&reply->message, "file_bytes", (int64_t)reply->file.size);
    const char *text = json_serialize(reply->message);
    int r = text ? io_write_all(STDOUT_FILENO, text, strlen(text) + 1) : -ENOMEM;
    return r ?: io_write_all(STDOUT_FILENO, reply->file.data, reply->file.size);
}

int bridge_run(const char *path, struct error *error) {
    CLEANUP(connection_release) struct connection connection = CONNECTION_NONE;
    CLEANUP(buffer_release) struct buffer input = {0};
    int r = connection_open(&connection, path, TIMEOUT_NS, error);
    while (r == 0) {
        CLEANUP(json_object_putp) json_object *request = NULL;
        CLEANUP(reply_release) struct reply reply = {0};
        r = read_request(&input, &request);
        if (r < 0)
            return r == -ENODATA ? 0 : error_set(error, r, "can't read a call: %s", strerror(-r));
        r = connection_exchange(&connection, request, &reply, error);
        if (r == 0 && (r = write_reply(&reply)) < 0)
            error_format(error, "can't pass on a reply: %s", strerror(-r));
    }
    return r;
}

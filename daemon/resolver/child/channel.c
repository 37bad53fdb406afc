#include "daemon/resolver/child/channel.h"

void channel_send(enum message_type type, const struct buffer *body) {
    struct message_header header = {.type = type, .size = (uint32_t)body->size};
    channel_must(buffer_status(body));
    channel_must(io_write_all(RESOLVER_SOCKET_FD, &header, sizeof header));
    channel_must(io_write_all(RESOLVER_SOCKET_FD, body->data, body->size));
}

size_t channel_receive(struct buffer *body, int fds[IO_MAX_FDS]) {
    struct message_header header;
    size_t fd_count;
    ssize_t count = io_receive(RESOLVER_SOCKET_FD, &header, sizeof header, fds, &fd_count);
    if (count != sizeof header)
        _exit(count == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    buffer_clear(body);
    channel_must(buffer_reserve(body, header.size) ? 0 : -ENOMEM);
    while (body->size < header.size) {
        count = TEMP_FAILURE_RETRY(
            read(RESOLVER_SOCKET_FD, body->data + body->size, header.size - body->size));
        body->size += (size_t)channel_must(count > 0 ? (int)count : -EPIPE);
    }
    return fd_count;
}

static struct buffer start_question(const struct channel *channel, uint64_t address) {
    struct buffer question = {0};
    buffer_put_varint(&question, channel->request);
    buffer_put_varint(&question, address);
    return question;
}

int channel_ask_file(const struct channel *channel, enum message_type type, uint64_t address,
                     struct file_stamp *stamp) {
    CLEANUP(buffer_release) struct buffer body = start_question(channel, address);
    int fds[IO_MAX_FDS];
    channel_send(type, &body);
    if (channel_receive(&body, fds) != 1 || body.size != sizeof *stamp)
        return -1;
    memcpy(stamp, body.data, sizeof *stamp);
    return fds[0];
}

size_t channel_ask_debug_files(const struct channel *channel, uint64_t address,
                               const char *build_id, const char *link, int fds[IO_MAX_FDS]) {
    CLEANUP(buffer_release) struct buffer body = start_question(channel, address);
    buffer_put_string(&body, build_id);
    buffer_put_string(&body, link);
    channel_send(MESSAGE_DEBUG, &body);
    return channel_receive(&body, fds);
}

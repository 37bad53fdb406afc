#include "daemon/resolver/client/client.h"

#include "daemon/base/clock.h"

// For how long after it was starved the resolver unwinds at our priority.
#define HURRY_NS (30 * NS_PER_SEC)

int resolver_client_init(struct resolver_client *client, int arena_fd,
                         const atomic_uint_fast64_t *deadline_ns) {
    *client = (struct resolver_client){
        .connection = {.arena_fd = arena_fd, .deadline_ns = deadline_ns, .socket_fd = -1}};
    int r = replies_init(&client->replies);
    return r < 0 ? r : connection_start(&client->connection);
}

void resolver_client_release(struct resolver_client *client) {
    connection_release(&client->connection);
    replies_release(&client->replies);
    buffer_release(&client->commands);
    buffer_release(&client->message);
}

int resolver_client_begin(struct resolver_client *client) {
    const struct connection *connection = &client->connection;
    uint64_t time_ns = now_ns();
    if (time_ns > *connection->deadline_ns)
        return -ETIME;
    int r = connection_start(&client->connection);
    if (r < 0)
        return r;
    // One huge space must not leave a huge buffer behind.
    if (client->commands.capacity > MIB)
        buffer_release(&client->commands);
    buffer_clear(&client->commands);
    replies_begin_batch(&client->replies);
    bool was_starved = connection->starved_ns != 0 && time_ns < connection->starved_ns + HURRY_NS;
    bool is_snapshot_waiting = *connection->deadline_ns != UINT64_MAX;
    buffer_put_varint(&client->commands, COMMAND_HURRY);
    buffer_put_varint(&client->commands, was_starved || is_snapshot_waiting);
    // The resolver does not know how much the modules' paths take.
    if (client->replies.known->strings.text.size > RESOLVER_MAX_NAME_BYTES / 2) {
        buffer_put_varint(&client->commands, COMMAND_FORGET);
        replies_forget(&client->replies);
    }
    return 0;
}

void resolver_client_put_range(struct resolver_client *client, uint64_t space,
                               const struct range *range) {
    buffer_put_varint(&client->commands, COMMAND_MAP);
    buffer_put_varint(&client->commands, space);
    buffer_put(&client->commands, range, sizeof *range);
}

void resolver_client_put_dropped_space(struct resolver_client *client, uint64_t space) {
    buffer_put_varint(&client->commands, COMMAND_DROP_SPACE);
    buffer_put_varint(&client->commands, space);
}

static void put_request(struct resolver_client *client, enum command command,
                        const struct request *request) {
    if (replies_expect(&client->replies, command == COMMAND_SAMPLE) < 0)
        client->commands.failed = true;
    buffer_put_varint(&client->commands, command);
    buffer_put(&client->commands, request, sizeof *request);
}

void resolver_client_put_sample(struct resolver_client *client, const struct request *request,
                                const struct sample_command *sample) {
    put_request(client, COMMAND_SAMPLE, request);
    buffer_put(&client->commands, sample, sizeof *sample);
}

void resolver_client_put_late_names(struct resolver_client *client, const struct request *request,
                                    bool has_ended) {
    put_request(client, COMMAND_LATE_NAMES, request);
    buffer_put_varint(&client->commands, has_ended);
}

static int answer_question(struct resolver_client *client, uint32_t type, struct cursor body,
                           const struct resolver_handler *handler) {
    struct question question;
    struct answer answer = {.fd_count = 0};
    int r = replies_parse_question(&client->replies, type, body, &question);
    if (r < 0)
        return r;
    if (!handler->answer(handler->replies.context, &question, &answer))
        return -EPROTO;
    r = connection_send(&client->connection, MESSAGE_ANSWER, &answer.stamp, sizeof answer.stamp,
                        answer.fds, answer.fd_count);
    handler->on_answer_sent(handler->replies.context, &answer);
    return r;
}

static int take_message(struct resolver_client *client, const struct resolver_handler *handler) {
    uint32_t type = 0;
    if (now_ns() > *client->connection.deadline_ns)
        return -ETIME;
    int r = connection_receive(&client->connection, &type, &client->message);
    if (r < 0)
        return r;
    struct cursor body = cursor_over(client->message.data, client->message.size);
    if (type == MESSAGE_RESULTS)
        return replies_parse_results(&client->replies, body, &handler->replies);
    return answer_question(client, type, body, handler);
}

int resolver_client_exchange(struct resolver_client *client,
                             const struct resolver_handler *handler) {
    int r = buffer_status(&client->commands);
    if (r == 0)
        r = connection_send(&client->connection, MESSAGE_BATCH, client->commands.data,
                            client->commands.size, NULL, 0);
    while (r == 0 && !replies_are_complete(&client->replies))
        r = take_message(client, handler);
    return r;
}

bool resolver_client_was_parsing(const struct resolver_client *client, uint32_t *request,
                                 uint64_t *address) {
    const struct progress *progress = client->connection.progress;
    uint64_t request_plus_one = progress->request_plus_one;
    if (request_plus_one == 0 || request_plus_one > client->replies.requests.count)
        return false;
    *request = (uint32_t)(request_plus_one - 1);
    *address = progress->address;
    return true;
}

void resolver_client_replace(struct resolver_client *client, bool is_explained) {
    connection_end(&client->connection, is_explained);
    replies_forget(&client->replies);
    client->failures++;
}

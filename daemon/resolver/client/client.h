// The daemon's end of the conversation with the resolver: builds a batch, sends it, and hands each
// question and result to a handler. It knows nothing of processes or the history. The pipeline's.
#pragma once

#include "core/base/io.h"
#include "core/process/ranges.h"
#include "daemon/resolver/client/connection.h"
#include "daemon/resolver/client/replies.h"

struct resolver_client {
    struct connection connection;
    struct replies replies;
    struct buffer commands;
    struct buffer message;
    atomic_uint_fast64_t failures; // For any thread to read.
};

struct answer {
    int fds[IO_MAX_FDS];
    size_t fd_count;
    struct file_stamp stamp;
};

struct resolver_handler {
    struct reply_handler replies;
    // Returns false for a question that makes no sense. Both get the context in `replies`.
    bool (*answer)(void *context, const struct question *question, struct answer *answer);
    void (*on_answer_sent)(void *context, const struct answer *answer);
};

// Starts the first resolver.
int resolver_client_init(struct resolver_client *client, int arena_fd,
                         const atomic_uint_fast64_t *deadline_ns);
void resolver_client_release(struct resolver_client *client);

// Begins a batch. An error means that there is no resolver for now.
int resolver_client_begin(struct resolver_client *client);

// Running out of memory in these shows in resolver_client_exchange.
void resolver_client_put_range(struct resolver_client *client, uint64_t space,
                               const struct range *range);
void resolver_client_put_dropped_space(struct resolver_client *client, uint64_t space);
void resolver_client_put_sample(struct resolver_client *client, const struct request *request,
                                const struct sample_command *sample);
void resolver_client_put_late_names(struct resolver_client *client, const struct request *request,
                                    bool has_ended);

// Returns when every request has been dealt with. After an error, which is one of connection.h's
// or -EPROTO or -ENOMEM, call resolver_client_replace.
int resolver_client_exchange(struct resolver_client *client,
                             const struct resolver_handler *handler);

// Whether the resolver was parsing a stranger's data, and if so, for what.
bool resolver_client_was_parsing(const struct resolver_client *client, uint32_t *request,
                                 uint64_t *address);

// The next batch goes to a new resolver, which has no spaces. IS_EXPLAINED is as in connection.h.
void resolver_client_replace(struct resolver_client *client, bool is_explained);

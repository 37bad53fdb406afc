#include "client/ctl/fleet.h"

#include "client/ctl/fetch.h"

#include <pthread.h>
#include <sys/resource.h>

// How long the hosts that are connected wait for the rest.
#define MUSTER_SECONDS 3
// For ssh to connect, which may include typing a password.
#define LOGIN_NS (60 * NS_PER_SEC)
#define THREAD_STACK_BYTES (512 * KIB)

struct fleet {
    const struct options *options;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t connecting;
    struct timespec deadline; // Zero until the first host is connected.
};

struct member {
    struct fleet *fleet;
    struct outcome *outcome;
    pthread_t thread;
    bool has_thread;
};

static void muster(struct fleet *fleet, bool is_connected) {
    pthread_mutex_lock(&fleet->lock);
    if (--fleet->connecting == 0)
        pthread_cond_broadcast(&fleet->changed);
    if (is_connected && fleet->deadline.tv_sec == 0) {
        clock_gettime(CLOCK_MONOTONIC, &fleet->deadline);
        fleet->deadline.tv_sec += MUSTER_SECONDS;
    }
    while (is_connected && fleet->connecting > 0 &&
           pthread_cond_clockwait(&fleet->changed, &fleet->lock, CLOCK_MONOTONIC,
                                  &fleet->deadline) == 0) {
    }
    pthread_mutex_unlock(&fleet->lock);
}

static int connect_to(const struct options *options, struct outcome *outcome,
                      struct connection *connection) {
    struct error *error = &outcome->error;
    uint64_t login_ns = MIN(options->timeout_ns, LOGIN_NS);
    if (!outcome->host)
        return connection_open(connection, options->socket_path, options->timeout_ns, error);
    return connection_open_remote(connection, outcome->host, options->socket_path,
                                  options->host_count == 1, login_ns, error)
               ?: connection_call(connection, "org.varlink.service.GetInfo", NULL, &outcome->reply,
                                  error);
}

static int perform(const struct options *options, struct outcome *outcome,
                   struct connection *connection) {
    bool is_for_each = options->command == COMMAND_KEEP || options->command == COMMAND_UNKEEP;
    int r = 0;
    connection->timeout_ns = options->timeout_ns + options->after_ns;
    for (size_t i = 0; i < (is_for_each ? options->word_count : 1) && r == 0; i++) {
        CLEANUP(json_object_putp) json_object *parameters = options_parameters(options, i);
        r = parameters ? connection_call(connection, options_method(options), parameters,
                                         &outcome->reply, &outcome->error)
                       : error_set(&outcome->error, -ENOMEM, "out of memory");
    }
    if (r == 0 && options->output.path)
        r = fetch_save(options->output, outcome->host, &outcome->reply, &outcome->error);
    buffer_release(&outcome->reply.file);
    // A rule that holds back is doing its job.
    return streq(json_get_text(outcome->reply.message, "error"), VARLINK_HELD_BACK) ? 0 : r;
}

static void *run_member(void *argument) {
    struct member *member = argument;
    CLEANUP(connection_release) struct connection connection = CONNECTION_NONE;
    int r = connect_to(member->fleet->options, member->outcome, &connection);
    muster(member->fleet, r == 0);
    member->outcome->status = r ?: perform(member->fleet->options, member->outcome, &connection);
    return NULL;
}

static void start_member(struct member *member) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int r = -pthread_create(&member->thread, &attributes, run_member, member);
    pthread_attr_destroy(&attributes);
    member->has_thread = r == 0;
    if (r < 0) {
        member->outcome->status =
            error_set(&member->outcome->error, r, "can't start a thread: %s", strerror(-r));
        muster(member->fleet, false);
    }
}

void fleet_run(const struct options *options, struct outcome *outcomes) {
    static struct member members[MAX_HOSTS];
    struct fleet fleet = {options, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                          MAX(options->host_count, 1)};
    struct rlimit files;
    if (options->host_count == 0)
        run_member(&(struct member){&fleet, outcomes});
    else if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (size_t i = 0; i < options->host_count; i++) {
        outcomes[i].host = options->hosts[i];
        members[i] = (struct member){&fleet, &outcomes[i]};
        start_member(&members[i]);
    }
    for (size_t i = 0; i < options->host_count; i++) {
        if (members[i].has_thread)
            pthread_join(members[i].thread, NULL);
        members[i] = (struct member){0};
    }
}

// profctl only talks to the daemon's socket.
#include "client/ctl/fetch.h"
#include "client/ctl/fleet.h"
#include "client/ctl/show.h"
#include "core/base/text.h"

#include <signal.h>
#include <sys/stat.h>

static void complain(const char *host, const char *message, const char *end) {
    fflush(stdout);
    fputs("profctl: ", stderr);
    text_print(stderr, host ?: "");
    fputs(host ? ": " : "", stderr);
    text_print(stderr, message);
    fputs(end, stderr);
}

// As with -o - or -o /dev/stdout, after which the path would spoil the file.
static bool goes_to_stdout(const char *output) {
    struct stat ours, theirs;
    return output &&
           (streq(output, "-") || (fstat(STDOUT_FILENO, &ours) == 0 && stat(output, &theirs) == 0 &&
                                   ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino));
}

// With several hosts, each has a line.
static void show_json(const struct options *options, const struct outcome *outcome) {
    CLEANUP(json_object_putp)
    json_object *line =
        outcome->status < 0 ? json_object_new_object() : json_object_get(outcome->reply.parameters);
    if (outcome->host)
        json_set_text(&line, "host", outcome->host);
    if (outcome->status < 0)
        json_set_text(&line, "error", outcome->error.text);
    if (outcome->status == 0 || options->host_count > 1)
        puts(json_serialize(line) ?: "");
}

static void show_text(const struct options *options, const struct outcome *outcome) {
    json_object *reply = outcome->reply.parameters;
    bool is_report = options->command == COMMAND_STATUS || options->command == COMMAND_LIST;
    if (options->host_count > 1 && is_report) {
        text_print(stdout, outcome->host);
        puts(":");
    }
    if (options->prometheus) {
        show_prometheus(reply);
    } else if (is_report) {
        (options->command == COMMAND_STATUS ? show_status : show_list)(reply);
    } else if (*json_get_text(outcome->reply.message, "error")) {
        struct error note;
        error_format(&note, "no snapshot, because the rule is %s", json_get_text(reply, "state"));
        complain(outcome->host, note.text, "\n");
    } else if (options->host_count > 1) {
        text_print(stdout, outcome->host);
        fputs(": ", stdout);
        text_print(stdout, json_get(reply, "path", json_type_string) ? json_get_text(reply, "path")
                                                                     : "done");
        putchar('\n');
    } else if (json_get(reply, "path", json_type_string)) {
        text_print(stdout, json_get_text(reply, "path"));
        putchar('\n');
    }
}

static bool report(const struct options *options, const struct outcome *outcome) {
    if (options->json)
        show_json(options, outcome);
    else if (outcome->status == 0 && !goes_to_stdout(options->output.path))
        show_text(options, outcome);
    // An old file of metrics would go on saying that all is well.
    else if (options->prometheus)
        show_prometheus(NULL);
    if (outcome->status < 0)
        complain(outcome->host, outcome->error.text, "\n");
    return outcome->status == 0 && (options->command != COMMAND_STATUS ||
                                    json_get_bool(outcome->reply.parameters, "recording"));
}

// Returns 1 if a failure has been reported already.
static int run(const struct options *options, struct error *error) {
    size_t count = MAX(options->host_count, 1), failures = 0;
    if (options->command == COMMAND_BRIDGE)
        return bridge_run(options->socket_path, error);
    CLEANUP(freep) struct outcome *outcomes = calloc(count, sizeof *outcomes);
    if (!outcomes)
        return error_set(error, -ENOMEM, "out of memory");
    int r = options->output.path ? fetch_prepare(options->output, count > 1, error) : 0;
    if (r < 0)
        return r;
    fleet_run(options, outcomes);
    for (size_t i = 0; i < count; i++) {
        failures += !report(options, &outcomes[i]);
        reply_release(&outcomes[i].reply);
    }
    if (fflush(stdout) != 0)
        return error_set(error, last_error(), "can't write the output: %m");
    if (failures > 0 && count > 1)
        return error_set(error, -EREMOTE, "%zu of %zu hosts failed", failures, count);
    return failures > 0;
}

int main(int argc, char **argv) {
    static struct options options;
    struct error error;
    int r = options_parse(argc, argv, &options, &error);
    if (r < 0)
        complain(NULL, error.text, ". Try 'profctl --help'.\n");
    if (r != 0)
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;
    signal(SIGXFSZ, SIG_IGN);
    r = run(&options, &error);
    if (r < 0)
        complain(NULL, error.text, "\n");
    return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#include "client/ctl/connection.h"
#include "client/ctl/show.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/protocol/varlink.h"

#include <getopt.h>

#define EXIT_USAGE 2

static const char help[] =
    "Usage: profctl [--socket PATH] COMMAND [OPTION]...\n"
    "Control the profd flight recorder.\n"
    "\n"
    "Commands:\n"
    "  snapshot         Save the history, and print the file's path once it is on disk\n"
    "    --reason TEXT    Why, for whoever reads it\n"
    "    --last TIME      Only the last TIME, such as 30s\n"
    "  status           Show what is being recorded. Exits 0 only while recording.\n"
    "  list             List the saved snapshots\n"
    "  reload           Read the configuration again, keeping the history\n"
    "\n"
    "Options:\n"
    "  --socket PATH    The daemon's socket (default " VARLINK_DEFAULT_SOCKET ")\n"
    "  --json           Print JSON\n"
    "  -h, --help, --version\n"
    "\n"
    "Example:\n"
    "  profview \"$(profctl snapshot --reason 'checkout is slow' --last 2min)\"\n";

struct command {
    const char *name;
    const char *method;
    void (*show)(json_object *reply);
};

static const struct command commands[] = {
    {"snapshot", "Snapshot", show_path},
    {"status", "Status", show_status},
    {"list", "List", show_list},
    {"reload", "Reload", NULL},
};

struct options {
    const struct command *command;
    const char *socket_path;
    const char *reason;
    uint64_t last_ns;
    bool json;
};

static int fail(int status, const struct error *error) {
    fputs("profctl: ", stderr);
    text_print(stderr, error->text);
    fputs(status == EXIT_USAGE ? ". Try 'profctl --help'.\n" : "\n", stderr);
    return status;
}

static int choose_command(int count, char **words, struct options *options, struct error *error) {
    if (count == 0)
        return error_set(error, -EINVAL, "give a command");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (streq(words[0], commands[i].name))
            options->command = &commands[i];
    if (!options->command)
        return error_set(error, -EINVAL, "unknown command '%s'", words[0]);
    if (count > 1)
        return error_set(error, -EINVAL, "unexpected argument '%s'", words[1]);
    if ((options->reason || options->last_ns) && !streq(words[0], "snapshot"))
        return error_set(error, -EINVAL, "--reason and --last go with 'snapshot'");
    return 0;
}

// Returns 1 if there is nothing more to do.
static int parse_options(int argc, char **argv, struct options *options, struct error *error) {
    static const struct option known[] = {
        {"socket", required_argument, NULL, 's'},
        {"reason", required_argument, NULL, 'r'},
        {"last", required_argument, NULL, 'l'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            options->socket_path = optarg;
            break;
        case 'r':
            options->reason = optarg;
            break;
        case 'l':
            if (units_parse_duration(optarg, &options->last_ns) < 0 || options->last_ns == 0)
                return error_set(error, -EINVAL,
                                 "--last needs a time such as 30s or 2min, not '%s'", optarg);
            break;
        case 'j':
            options->json = true;
            break;
        case 'h':
        case 'v':
            fputs(option == 'h' ? help : "profctl " PROFD_VERSION "\n", stdout);
            return 1;
        default:
            return error_set(error, -EINVAL, "%s '%s'",
                             option == ':' ? "no value after" : "unknown option", argv[optind - 1]);
        }
    }
    return choose_command(argc - optind, argv + optind, options, error);
}

int main(int argc, char **argv) {
    struct options options = {.socket_path = VARLINK_DEFAULT_SOCKET};
    struct error error;
    int r = parse_options(argc, argv, &options, &error);
    if (r != 0)
        return r < 0 ? fail(EXIT_USAGE, &error) : EXIT_SUCCESS;

    CLEANUP(json_object_putp) json_object *reply = NULL;
    json_object *parameters = json_object_new_object();
    if (options.reason)
        json_set_text(&parameters, "reason", options.reason);
    if (options.last_ns)
        json_set_int(&parameters, "last_ns", (int64_t)options.last_ns);
    if (connection_call(options.socket_path, options.command->method, parameters, &reply, NULL,
                        &error) < 0)
        return fail(EXIT_FAILURE, &error);
    if (options.json)
        puts(json_serialize(reply) ?: "");
    else if (options.command->show)
        options.command->show(reply);
    if (fflush(stdout) != 0) {
        error_format(&error, "can't write the output: %m");
        return fail(EXIT_FAILURE, &error);
    }
    return options.command->show == show_status && !json_get_bool(reply, "recording");
}

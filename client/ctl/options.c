#include "client/ctl/options.h"

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/protocol/varlink.h"

#include <getopt.h>

// The daemon gives up on a stuck folder after 20 s, and one more snapshot may be ahead.
#define FOLDER_TIMEOUT_NS (60 * NS_PER_SEC)
#define QUICK_TIMEOUT_NS (15 * NS_PER_SEC)

static const char help[] =
    "Usage: profctl [OPTION]... COMMAND\n"
    "Control the profd flight recorder.\n"
    "\n"
    "Commands:\n"
    "  snapshot             Save the history, and print the path once it is on disk\n"
    "    --reason TEXT        Why, for whoever reads it\n"
    "    --last TIME          Only the last TIME, such as 30s\n"
    "    --after TIME         Record on for TIME first\n"
    "    -o, --output PATH    To this file or folder instead, or - for standard output\n"
    "    --force              Let -o replace a snapshot\n"
    "  status               Show the recorder at a glance. Exits 0 only while recording.\n"
    "    --prometheus         For node_exporter's textfile collector\n"
    "  list                 List the saved snapshots\n"
    "  mark TEXT            Put a note on the timeline\n"
    "  keep FILE...         Never delete these snapshots\n"
    "  unkeep FILE...       Undo that\n"
    "  trigger RULE [TEXT]  Take a snapshot if that rule's limits allow it\n"
    "  reload               Read the configuration again, keeping the history\n"
    "\n"
    "Options:\n"
    "  -H, --host HOST      Act on [USER@]HOST[:PORT] over ssh. Repeat it, or use commas.\n"
    "  --socket PATH        The daemon's socket (default " VARLINK_DEFAULT_SOCKET ")\n"
    "  --timeout TIME       How long to wait for an answer\n"
    "  --json               Print JSON\n"
    "  -h, --help, --version\n"
    "\n"
    "Examples:\n"
    "  profview \"$(profctl snapshot --reason 'checkout is slow' --last 2min)\"\n"
    "  profctl mark 'deploy 42'\n"
    "  profctl -H web1,web2,db1 snapshot -o incident/ && profview incident/\n";

static const struct {
    const char *name;
    const char *method;
    const char *needs; // Its first argument, if it must have one.
    size_t most_words;
} commands[COMMAND_COUNT] = {
    [COMMAND_SNAPSHOT] = {"snapshot", VARLINK_INTERFACE ".Snapshot"},
    [COMMAND_STATUS] = {"status", VARLINK_INTERFACE ".Status"},
    [COMMAND_LIST] = {"list", VARLINK_INTERFACE ".List"},
    [COMMAND_MARK] = {"mark", VARLINK_INTERFACE ".Mark", "a text", SIZE_MAX},
    [COMMAND_KEEP] = {"keep", VARLINK_INTERFACE ".Keep", "a snapshot", SIZE_MAX},
    [COMMAND_UNKEEP] = {"unkeep", VARLINK_INTERFACE ".Keep", "a snapshot", SIZE_MAX},
    [COMMAND_TRIGGER] = {"trigger", VARLINK_INTERFACE ".Trigger", "a rule's name", SIZE_MAX},
    [COMMAND_RELOAD] = {"reload", VARLINK_INTERFACE ".Reload"},
    [COMMAND_BRIDGE] = {"bridge"},
};

static int choose_command(char **words, size_t count, struct options *options,
                          struct error *error) {
    if (count == 0)
        return error_set(error, -EINVAL, "give a command");
    enum command command = 0;
    while (command < COMMAND_COUNT && !streq(words[0], commands[command].name))
        command++;
    if (command == COMMAND_COUNT)
        return error_set(error, -EINVAL, "unknown command '%s'", words[0]);
    if (count - 1 > commands[command].most_words)
        return error_set(error, -EINVAL, "unexpected argument '%s'%s", words[1],
                         command == COMMAND_SNAPSHOT ? ". A reason goes after --reason" : "");
    if (commands[command].needs && (count == 1 || !*words[1]))
        return error_set(error, -EINVAL, "'%s' needs %s", words[0], commands[command].needs);
    options->command = command;
    options->words = words + 1;
    options->word_count = count - 1;
    return 0;
}

static int check_combination(const struct options *options, struct error *error) {
    bool to_stdout = options->output.path && streq(options->output.path, "-");
    const char *fault = NULL;
    if ((options->reason || options->last_ns || options->after_ns || options->output.path) &&
        options->command != COMMAND_SNAPSHOT)
        fault = "--reason, --last, --after and -o go with 'snapshot'";
    else if (options->output.force && !options->output.path)
        fault = "--force goes with 'snapshot -o'";
    else if (options->prometheus &&
             (options->command != COMMAND_STATUS || options->json || options->host_count > 1))
        fault = "--prometheus goes with 'status' of one host, and without --json";
    else if (options->output.path && !*options->output.path)
        fault = "-o needs a file, a folder or -";
    else if (to_stdout && (options->json || options->host_count > 1))
        fault = "-o - goes with one host, and without --json";
    else if (to_stdout && isatty(STDOUT_FILENO))
        fault = "a snapshot is not for a terminal. Redirect it, or give -o a file";
    else if (options->after_ns > VARLINK_MAX_AFTER_NS)
        fault = "--after is at most 1h";
    else if (options->host_count > 0 && options->command == COMMAND_BRIDGE)
        fault = "'bridge' is for the far end of -H";
    return fault ? error_set(error, -EINVAL, "%s", fault) : 0;
}

static int add_hosts(struct options *options, char *list, struct error *error) {
    size_t given = 0;
    for (char *host; (host = strsep(&list, ", \t\r\n"));) {
        bool is_new = *host;
        given += is_new;
        for (size_t i = 0; i < options->host_count; i++)
            is_new &= !streq(options->hosts[i], host);
        if (*host == '-')
            return error_set(error, -EINVAL, "'%s' is not a host", host);
        if (is_new && options->host_count == MAX_HOSTS)
            return error_set(error, -EINVAL, "give at most %d hosts", MAX_HOSTS);
        if (is_new)
            options->hosts[options->host_count++] = host;
    }
    return given > 0 ? 0 : error_set(error, -EINVAL, "-H needs a host");
}

static int set_time(const char *name, uint64_t least_ns, uint64_t *time_ns, struct error *error) {
    if (units_parse_duration(optarg, time_ns) < 0 || *time_ns < least_ns)
        return error_set(error, -EINVAL, "--%s needs a time such as 30s or 2min, not '%s'", name,
                         optarg);
    return 0;
}

static int take_option(int option, const char *word, struct options *options, struct error *error) {
    switch (option) {
    case 's':
        options->socket_path = optarg;
        return 0;
    case 'r':
        options->reason = optarg;
        return 0;
    case 'o':
        options->output.path = optarg;
        return 0;
    case 'f':
        options->output.force = true;
        return 0;
    case 'j':
        options->json = true;
        return 0;
    case 'p':
        options->prometheus = true;
        return 0;
    case 'H':
        return add_hosts(options, optarg, error);
    case 'l':
        return set_time("last", 1, &options->last_ns, error);
    case 'a':
        return set_time("after", 0, &options->after_ns, error);
    case 't':
        return set_time("timeout", NS_PER_MS, &options->timeout_ns, error);
    case 'h':
    case 'v':
        fputs(option == 'h' ? help : "profctl " PROFD_VERSION "\n", stdout);
        return 1;
    case ':':
        return error_set(error, -EINVAL, "no value after '%s'", word);
    default:
        return optopt && !after_prefix(word, "--")
                   ? error_set(error, -EINVAL, "unknown option '-%c'", optopt)
                   : error_set(error, -EINVAL, "unknown option '%s'", word);
    }
}

static uint64_t default_timeout_ns(const struct options *options) {
    if (options->command == COMMAND_TRIGGER)
        return FOLDER_TIMEOUT_NS + VARLINK_MAX_AFTER_NS;
    return options->command == COMMAND_STATUS || options->command == COMMAND_MARK
               ? QUICK_TIMEOUT_NS
               : FOLDER_TIMEOUT_NS;
}

int options_parse(int argc, char **argv, struct options *options, struct error *error) {
    static const struct option known[] = {
        {"socket", required_argument, NULL, 's'},
        {"host", required_argument, NULL, 'H'},
        {"reason", required_argument, NULL, 'r'},
        {"last", required_argument, NULL, 'l'},
        {"after", required_argument, NULL, 'a'},
        {"output", required_argument, NULL, 'o'},
        {"timeout", required_argument, NULL, 't'},
        {"prometheus", no_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {"force", no_argument, NULL, 'f'},
        {0},
    };
    int r = 0;
    for (int option; r == 0 && (option = getopt_long(argc, argv, ":hH:o:", known, NULL)) != -1;)
        r = take_option(option, argv[optind - 1], options, error);
    r = r ?: choose_command(argv + optind, (size_t)(argc - optind), options, error);
    options->timeout_ns = options->timeout_ns ?: default_timeout_ns(options);
    return r ?: check_combination(options, error);
}

const char *options_method(const struct options *options) {
    return commands[options->command].method;
}

static json_object *join_words(const struct options *options, size_t first) {
    CLEANUP(buffer_release) struct buffer text = {0};
    buffer_printf(&text, "%s", "");
    for (size_t i = first; i < options->word_count; i++)
        buffer_printf(&text, "%s%s", i > first ? " " : "", options->words[i]);
    return text.failed ? NULL : json_new_text((char *)text.data);
}

json_object *options_parameters(const struct options *options, size_t word) {
    json_object *parameters = json_object_new_object();
    if (options->reason)
        json_set_text(&parameters, "reason", options->reason);
    if (options->last_ns)
        json_set_int(&parameters, "last_ns", (int64_t)options->last_ns);
    if (options->after_ns)
        json_set_int(&parameters, "after_ns", (int64_t)options->after_ns);
    if (options->output.path)
        json_set_bool(&parameters, "stream", true);
    if (options->command == COMMAND_TRIGGER)
        json_set_text(&parameters, "rule", options->words[0]);
    if (options->command == COMMAND_MARK || options->command == COMMAND_TRIGGER)
        json_set(&parameters, "text", join_words(options, options->command == COMMAND_TRIGGER));
    if (options->command == COMMAND_KEEP || options->command == COMMAND_UNKEEP) {
        const char *file = options->words[word];
        bool is_relative = options->host_count == 0 && *file != '/' && strchr(file, '/');
        CLEANUP(freep) char *absolute = is_relative ? realpath(file, NULL) : NULL;
        json_set_text(&parameters, "file", absolute ?: file);
        json_set_bool(&parameters, "keep", options->command == COMMAND_KEEP);
    }
    return parameters;
}

#include "client/view/cli/options.h"

#include "client/view/cli/clock.h"
#include "client/view/cli/time_parse.h"

#include <getopt.h>

enum value {
    VALUE_HELP,
    VALUE_VERSION,
    VALUE_FLAG,
    VALUE_TEXT,
    VALUE_TEXTS,
    VALUE_COUNT,
    VALUE_LIMIT,
    VALUE_DURATION,
    VALUE_KEYS,
    VALUE_NAMES,
    VALUE_NUMBERS,
};

#define FOR(command) (1U << COMMAND_##command)
#define FOR_ALL ((1U << COMMAND_COUNT) - 1)
#define FOR_READERS (FOR_ALL & ~FOR(VERIFY))
#define AT(member) offsetof(struct options, member)
#define LONG_OPTION_BASE 256

static const struct option_spec {
    const char *name;
    const char *argument;
    unsigned commands;
    enum value value;
    size_t target; // An offset in struct options, or which condition of the filter.
    const char *help;
    char letter;
} specs[] = {
    {"time", "FROM..TO", FOR_READERS, VALUE_TEXT, AT(time),
     "14:31:07..14:31:09, or from the trigger: -30s..-10s", 't'},
    {"last", "DURATION", FOR_READERS, VALUE_DURATION, AT(last_ns),
     "From this long before the trigger"},
    {"cpu", "LIST", FOR_READERS, VALUE_NUMBERS, FILTER_CPU, "Only these CPUs, such as 0,4-7"},
    {"pid", "LIST", FOR_READERS, VALUE_NUMBERS, FILTER_PID, "Only these process ids", 'p'},
    {"tid", "LIST", FOR_READERS, VALUE_NUMBERS, FILTER_TID, "Only these thread ids"},
    {"process", "NAMES", FOR_READERS, VALUE_NAMES, FILTER_PROCESS,
     "Only processes of these names; * and ? match"},
    {"comm", "NAMES", FOR_READERS, VALUE_NAMES, FILTER_COMM, "Only threads of these names"},
    {"unit", "NAMES", FOR_READERS, VALUE_NAMES, FILTER_UNIT, "Only these systemd units"},
    {"container", "IDS", FOR_READERS, VALUE_NAMES, FILTER_CONTAINER,
     "Only containers whose id starts so"},
    {"host", "NAMES", FOR_READERS, VALUE_NAMES, FILTER_HOST, "Only these hosts"},
    {"event", "NAMES", FOR_READERS, VALUE_NAMES, FILTER_EVENT, "This event, or waits or switches",
     'e'},
    {"symbol", "NAMES", FOR_READERS, VALUE_NAMES, FILTER_SYMBOL,
     "Only stacks with one of these functions"},
    {"module", "NAMES", FOR_READERS, VALUE_NAMES, FILTER_MODULE,
     "Only stacks with a frame in these files"},
    {"self", NULL, FOR_READERS, VALUE_FLAG, AT(filter.leaf_only),
     "Match --symbol and --module to the innermost frame"},
    {"debug-dir", "DIR", FOR_READERS, VALUE_TEXTS, AT(debug_dirs),
     "Look here for binaries and debug files"},
    {"inline", NULL, FOR_READERS, VALUE_FLAG, AT(inline_calls), "Show inlined calls as frames"},
    {"sort", "KEYS", FOR(REPORT) | FOR(DIFF), VALUE_KEYS, AT(sort), "A table by these keys", 's'},
    {"time-quantum", "DURATION", FOR(REPORT), VALUE_DURATION, AT(quantum_ns),
     "The step of the key time (100ms)"},
    {"total", NULL, FOR(REPORT) | FOR(DIFF), VALUE_FLAG, AT(total),
     "Rank by total, which includes callees"},
    {"callees", NULL, FOR(REPORT), VALUE_FLAG, AT(callees),
     "A tree of what each function, or --symbol, calls"},
    {"callers", NULL, FOR(REPORT), VALUE_FLAG, AT(callers),
     "A tree of what calls each function, or --symbol"},
    {"min-percent", "N", FOR(REPORT), VALUE_TEXT, AT(min_percent),
     "Leave out lighter rows and branches (trees: 1)"},
    {"limit", "N", FOR(REPORT) | FOR(DIFF) | FOR(SAMPLES) | FOR(WAITS) | FOR(SCRIPT), VALUE_LIMIT,
     AT(limit), "At most this many rows or samples; 0 for all", 'n'},
    {"seed", "N", FOR(SAMPLES), VALUE_COUNT, AT(seed), "Make the same random choice each time"},
    {"around", "TIME", FOR(SCRIPT), VALUE_TEXT, AT(around),
     "The context of the sample nearest to this time"},
    {"context", "WHAT", FOR(SCRIPT), VALUE_TEXT, AT(context),
     "That sample's thread, cpu or machine (machine)"},
    {"window", "DURATION", FOR(SCRIPT), VALUE_DURATION, AT(window_ns),
     "How far before and after it (50ms)"},
    {"srcline", NULL, FOR(SCRIPT) | FOR(SAMPLES) | FOR(EXPORT) | FOR(BROWSE), VALUE_FLAG, AT(lines),
     "Add source files and lines"},
    {"insn", NULL, FOR(SCRIPT), VALUE_FLAG, AT(instructions), "Add the sampled instruction"},
    {"list", NULL, FOR(WAITS), VALUE_FLAG, AT(list), "A line for each wait, not groups"},
    {"baseline", "FROM..TO", FOR(DIFF), VALUE_TEXT, AT(baseline),
     "The window to compare --time with (all the rest)"},
    {"format", "FORMAT", FOR(EXPORT), VALUE_TEXT, AT(format),
     "folded, pprof, perf, firefox or trace", 'f'},
    {"output", "FILE", FOR_ALL & ~FOR(BROWSE), VALUE_TEXT, AT(output),
     "Write here, not to standard output", 'o'},
    {"json", NULL, FOR_ALL & ~(FOR(BROWSE) | FOR(HTML) | FOR(EXPORT)), VALUE_FLAG, AT(json),
     "Print JSON"},
    {"ns", NULL, FOR_READERS, VALUE_FLAG, AT(ns), "Show times in nanoseconds"},
    {"no-pager", NULL, FOR_ALL, VALUE_FLAG, AT(no_pager), "Use no pager"},
    {"help", NULL, FOR_ALL, VALUE_HELP, 0, "Show this help", 'h'},
    {"version", NULL, FOR_ALL, VALUE_VERSION, 0, "Show the version"},
};

static const struct {
    const char *name;
    const char *help;
    const char *example;
} commands[COMMAND_COUNT] = {
    {"report", "What happened, on one screen (the default); or a table or a tree",
     "--time 14:31:07..14:31:09 --sort comm,symbol FILE"},
    {"info", "What the files hold, what was lost, and how complete the stacks are", "--json FILE"},
    {"script", "Every sample with its stack, in time order",
     "--around 14:31:07.25 --context cpu FILE"},
    {"samples", "A few samples, chosen at random", "--symbol luaV_execute FILE"},
    {"waits", "Long waits, the unusual ones first", "--unit postgresql FILE"},
    {"browse", "Explore in the terminal", "FILE"},
    {"html", "One page with a heat map, timelines and flame graphs", "-o incident.html FILE"},
    {"export", "Convert for another tool", "--format pprof -o cpu.pb.gz FILE"},
    {"diff", "Compare two snapshots, or two windows of one", "GOOD.profsnap BAD.profsnap"},
    {"verify", "Check every byte", "/var/lib/profd"},
};

static void print_help(enum command command, bool named) {
    printf("Usage: profview %s [OPTION]... FILE...\n",
           named ? commands[command].name : "[COMMAND]");
    printf("%s.\nSeveral files are merged. A folder means the snapshots in it, and - standard "
           "input.\n\n",
           named ? commands[command].help : "Read profd's snapshots");
    for (int i = 0; i < COMMAND_COUNT && !named; i++)
        printf("  %-9s%s\n%s", commands[i].name, commands[i].help,
               i + 1 < COMMAND_COUNT ? "" : "\n");
    printf("Options%s:\n", named ? "" : " (profview COMMAND --help gives each command's)");
    for (const struct option_spec *spec = specs; spec < specs + ARRAY_SIZE(specs); spec++) {
        if (!(spec->commands & 1U << command))
            continue;
        int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");
        width += printf("--%s %s", spec->name, spec->argument ?: "");
        printf("%*s%s\n", MAX(31 - width, 1), "", spec->help);
    }
    if (command == COMMAND_REPORT || command == COMMAND_DIFF) {
        printf("\nKeys:");
        for (int key = 0; key < KEY_COUNT; key++)
            printf(" %s", key_name(key));
        printf("\n");
    }
    printf("\nExample%s:\n%s", named ? "" : "s", named ? "" : "  profview FILE\n");
    for (enum command i = 0; i < COMMAND_COUNT; i++)
        if (!named || i == command)
            printf("  profview %s %s\n", commands[i].name, commands[i].example);
}

// NULL, or what the value should have been.
static const char *store(struct options *options, const struct option_spec *spec, char *text) {
    void *target = (char *)options + spec->target;
    uint64_t number = 0;
    switch (spec->value) {
    case VALUE_TEXT:
        *(char **)target = text;
        return NULL;
    case VALUE_TEXTS:
    case VALUE_NAMES: {
        struct name_list *list =
            spec->value == VALUE_NAMES ? &options->filter.names[spec->target] : target;
        return name_list_add(list, text) < 0 ? "at most 64 values" : NULL;
    }
    case VALUE_NUMBERS:
        return filter_add_numbers(&options->filter, spec->target, text) < 0
                   ? "up to 64 numbers or ranges, such as 1,4-7"
                   : NULL;
    case VALUE_COUNT:
    case VALUE_LIMIT:
        if (units_parse_count(text, &number) < 0)
            return "a whole number";
        *(uint64_t *)target = number ?: NO_LIMIT;
        return NULL;
    case VALUE_DURATION:
        if (units_parse_duration(text, &number) < 0 || number == 0 || number > TIME_MAX_NS)
            return "a duration such as 100ms or 2min";
        *(uint64_t *)target = number;
        return NULL;
    case VALUE_KEYS:
        return keys_parse(text, target) < 0
                   ? "keys among time, host, event, unit, container, "
                     "process, comm, pid, tid, cpu, module, symbol and srcline"
                   : NULL;
    default:
        *(bool *)target = true;
        return NULL;
    }
}

// Reads the options, and returns a bit for each of `specs` that was given.
static uint64_t read_options(struct options *options, int argc, char **argv) {
    struct option longs[ARRAY_SIZE(specs) + 1] = {0};
    char letters[2 * ARRAY_SIZE(specs) + 2] = ":", *end = letters + 1;
    for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
        longs[i] = (struct option){specs[i].name, specs[i].argument != NULL, NULL,
                                   specs[i].letter ?: LONG_OPTION_BASE + (int)i};
        if (specs[i].letter)
            end += sprintf(end, "%c%s", specs[i].letter, specs[i].argument ? ":" : "");
    }
    uint64_t given = 0;
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) >= 0;) {
        size_t i = 0;
        while (i < ARRAY_SIZE(specs) && longs[i].val != code)
            i++;
        if (code == ':')
            die(EXIT_USAGE, "%s needs a value. See profview --help", argv[optind - 1]);
        if (i == ARRAY_SIZE(specs) && optopt > 0 && optopt < LONG_OPTION_BASE)
            die(EXIT_USAGE, "unknown option -%c. See profview --help", optopt);
        if (i == ARRAY_SIZE(specs))
            die(EXIT_USAGE, "unknown option %s. See profview --help", argv[optind - 1]);
        given |= UINT64_C(1) << i;
        const char *wanted =
            specs[i].value > VALUE_VERSION ? store(options, &specs[i], optarg) : NULL;
        if (wanted)
            die(EXIT_USAGE, "--%s takes %s, not '%s'", specs[i].name, wanted, optarg);
    }
    return given;
}

void options_parse(struct options *options, int argc, char **argv) {
    *options = (struct options){.filter.span = ALL_TIME};
    uint64_t given = read_options(options, argc, argv);
    bool named = false;
    for (int i = 0; i < COMMAND_COUNT && optind < argc && !named; i++) {
        named = streq(argv[optind], commands[i].name);
        options->command = named ? i : COMMAND_REPORT;
    }
    options->files = argv + optind + named;
    options->file_count = (size_t)(argc - optind - named);

    // Backwards, so that --help wins over a mistake.
    for (size_t i = ARRAY_SIZE(specs); i-- > 0;) {
        if (!(given >> i & 1))
            continue;
        if (specs[i].value == VALUE_HELP)
            print_help(options->command, named);
        else if (specs[i].value == VALUE_VERSION)
            puts("profview " PROFD_VERSION);
        if (specs[i].value <= VALUE_VERSION)
            exit(EXIT_SUCCESS);
        if (!(specs[i].commands & 1U << options->command))
            die(EXIT_USAGE, "%s has no option --%s. See profview %s --help",
                commands[options->command].name, specs[i].name, commands[options->command].name);
    }
    if (options->file_count == 0)
        die(EXIT_USAGE, "name a snapshot file. `profctl list` shows them. See profview --help");
    const char *first = options->files[0];
    if (!named && !strpbrk(first, "./-") && access(first, F_OK) < 0)
        die(EXIT_USAGE, "'%s' is neither a command nor a file. See profview --help", first);
}

static struct time_context context_of(const struct archive *archive) {
    return (struct time_context){.recorded = archive->span, .trigger_ns = archive->trigger_ns};
}

static void warn_ambiguous(const char *text, struct span taken) {
    complain("%s comes more than once in the recording. Taking %s", text, clock_span(taken).text);
}

struct span options_moment(const char *text, const struct archive *archive) {
    struct span moment;
    int r = time_parse(text, context_of(archive), &moment);
    if (r < 0)
        die(EXIT_USAGE, "--around takes a time such as 14:31:07.25 or -2s, not '%s'", text);
    if (r == TIME_IS_AMBIGUOUS)
        warn_ambiguous(text, moment);
    return moment;
}

struct span options_span(const char *text, const struct archive *archive) {
    struct span span;
    int r = time_parse_span(text, context_of(archive), &span);
    if (r == TIME_IS_AMBIGUOUS)
        warn_ambiguous(text, span_intersect(span, archive->span));
    if (r < 0)
        die(EXIT_USAGE,
            "'%s' is not a span of time. Write it like 14:31:07..14:31:09.5, or counted from "
            "the trigger, like -30s..-10s",
            text);
    if (!span_touches(span, archive->span.start_ns, archive->span.end_ns))
        complain("%s is outside the recording, which runs from %s to %s", text,
                 clock_date(archive->span.start_ns).text, clock_date(archive->span.end_ns).text);
    return span;
}

struct filter options_filter(const struct options *options, const struct archive *archive) {
    struct filter filter = options->filter;
    if (options->time)
        filter.span = options_span(options->time, archive);
    if (options->last_ns > 0)
        filter.span = span_intersect(
            filter.span,
            (struct span){archive->trigger_ns - (int64_t)options->last_ns, ALL_TIME.end_ns});
    return filter;
}

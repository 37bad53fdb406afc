// The command line, and what the whole process needs before any thread starts. The same program is
// also the resolver and the first stage of an OnSnapshot= program.
#include "core/base/io.h"
#include "core/protocol/varlink.h"
#include "daemon/base/group.h"
#include "daemon/base/log.h"
#include "daemon/config/keys.h"
#include "daemon/crash.h"
#include "daemon/daemon.h"
#include "daemon/resolver/child/resolver.h"
#include "daemon/resolver/protocol.h"
#include "daemon/snapshots/hook_exec.h"

#include <getopt.h>
#include <link.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define EXIT_USAGE 2
#define GO_ON (-1)
// Among 500 busy threads on a CPU, this is a seventh of it, and -10 would be a fiftieth.
#define NICENESS (-20)

static const char help[] =
    "Usage: profd [OPTION]...\n"
    "Keep the last minutes of what every CPU did, and save them on request.\n"
    "\n"
    "  --config FILE            Read FILE and FILE.d/*.conf (default " CONFIG_DEFAULT_PATH ")\n"
    "  --socket PATH            The control socket (default " VARLINK_DEFAULT_SOCKET ")\n"
    "  --snapshot-dir DIR       Where snapshots go (default /var/lib/profd)\n"
    "  --set Section.Key=VALUE  Override a setting. May be repeated.\n"
    "  --check-config           Check the settings, print them and exit\n"
    "  -h, --help, --version\n"
    "\n"
    "SIGUSR2 takes a snapshot, SIGHUP reloads, and SIGTERM stops.\n"
    "\n"
    "Examples:\n"
    "  profd --config /dev/null --socket /tmp/profd.sock --snapshot-dir /tmp/snapshots\n"
    "  profd --set Recorder.Frequency=999 --set Recorder.History=2min\n";

struct options {
    struct config_sources sources;
    const char *socket_path;
    bool only_check;
};

static int print(const char *text) {
    return fputs(text, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int refuse_usage(void) {
    fputs("Try 'profd --help'.\n", stderr);
    return EXIT_USAGE;
}

// Returns an exit status, or GO_ON.
static int parse_options(int argc, char **argv, struct options *options) {
    static const struct option known[] = {
        {.name = "config", .has_arg = required_argument, .val = 'c'},
        {.name = "socket", .has_arg = required_argument, .val = 's'},
        {.name = "snapshot-dir", .has_arg = required_argument, .val = 'd'},
        {.name = "set", .has_arg = required_argument, .val = 'o'},
        {.name = "check-config", .has_arg = no_argument, .val = 'k'},
        {.name = "help", .has_arg = no_argument, .val = 'h'},
        {.name = "version", .has_arg = no_argument, .val = 'v'},
        {0},
    };
    int option;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
        if (option == 'c')
            options->sources.path = optarg;
        else if (option == 's')
            options->socket_path = optarg;
        else if (option == 'd')
            options->sources.directory = optarg;
        else if (option == 'o')
            options->sources.overrides[options->sources.override_count++] = optarg;
        else if (option == 'k')
            options->only_check = true;
        else if (option == 'h')
            return print(help);
        else if (option == 'v')
            return print("profd " PROFD_VERSION "\n");
        else
            return refuse_usage();
    }
    if (optind == argc)
        return GO_ON;
    log_error("unexpected argument '%s'", argv[optind]);
    return refuse_usage();
}

static int pin_segments(struct dl_phdr_info *module, size_t size UNUSED, void *context UNUSED) {
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD)
            (void)mlock2((void *)(module->dlpi_addr + segment->p_vaddr), segment->p_filesz,
                         MLOCK_ONFAULT);
    return 0;
}

// A host that runs out of memory drops every program's code first, and then crawls. Only the pages
// that we have used are kept.
static void pin_code(void) {
    dl_iterate_phdr(pin_segments, NULL);
}

static void prepare_process(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, NICENESS);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    crash_install_handler();
    daemon_block_signals();
}

static int record(const struct options *options, struct error *error) {
    prepare_process();
    int group_status = group_look_up();
    int r = log_start();
    if (r < 0)
        return error_set(error, r, "can't start the log: %s", strerror(-r));
    if (group_status < 0)
        log_warning("can't look up the group profd, so it gets no access to new files: %s",
                    strerror(-group_status));
    return daemon_run(&options->sources, options->socket_path, error);
}

static int check_config(const struct config_sources *sources, struct error *error) {
    CLEANUP(freep) struct config *config = NULL;
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = config_load(sources, &config, error);
    if (r < 0)
        return r;
    config_show(config, &text);
    r = buffer_status(&text);
    if (r == 0)
        r = io_write_all(STDOUT_FILENO, text.data, text.size);
    return r < 0 ? error_set(error, r, "can't print the settings: %s", strerror(-r)) : 0;
}

int main(int argc, char **argv) {
    // Left to itself, glibc raises this to the largest block ever freed, and then keeps such
    // blocks.
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    pin_code();
    if (argc == 2 && streq(argv[1], RESOLVER_ARGUMENT))
        resolver_main();
    if (argc == 4 && streq(argv[1], HOOK_ARGUMENT))
        hook_exec(argv + 2);

    // Static, because a reload that is stuck may still read them as the process ends.
    static struct options options = {.socket_path = VARLINK_DEFAULT_SOCKET};
    options.sources.overrides = calloc((size_t)argc, sizeof *options.sources.overrides);
    if (!options.sources.overrides) {
        log_error("out of memory");
        return EXIT_FAILURE;
    }
    int exit_status = parse_options(argc, argv, &options);
    if (exit_status != GO_ON)
        return exit_status;
    struct error error;
    int r = options.only_check ? check_config(&options.sources, &error) : record(&options, &error);
    if (r < 0)
        log_error("%s", error.text);
    log_flush();
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

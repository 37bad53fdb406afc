#include "core/base/io.h"
#include "core/protocol/varlink.h"
#include "daemon/base/log.h"
#include "daemon/crash.h"
#include "daemon/daemon.h"
#include "daemon/resolver/child/resolver.h"
#include "daemon/resolver/protocol.h"

#include <getopt.h>
#include <link.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define EXIT_USAGE 2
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

// Returns an exit status, or -1 to go on.
static int parse_options(int argc, char **argv, struct options *options) {
    static const struct option known[] = {
        {"config", required_argument, NULL, 'c'},
        {"socket", required_argument, NULL, 's'},
        {"snapshot-dir", required_argument, NULL, 'd'},
        {"set", required_argument, NULL, 'o'},
        {"check-config", no_argument, NULL, 'k'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    int option;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1 && option != '?') {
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
        else
            return fputs(option == 'h' ? help : "profd " PROFD_VERSION "\n", stdout) < 0;
    }
    if (option != '?' && optind == argc)
        return -1;
    if (option != '?')
        log_error("unexpected argument '%s'", argv[optind]);
    fputs("Try 'profd --help'.\n", stderr);
    return EXIT_USAGE;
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
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, NICENESS);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    crash_install_handler();
    (void)control_group();
}

static int check_config(const struct config_sources *sources, struct error *error) {
    CLEANUP(freep) struct config *config = NULL;
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = config_load(sources, &config, error);
    if (r < 0)
        return r;
    config_show(config, &text);
    r = buffer_status(&text) ?: io_write_all(STDOUT_FILENO, text.data, text.size);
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

    CLEANUP(freep) char **overrides = calloc((size_t)argc, sizeof *overrides);
    struct options options = {.sources.overrides = overrides,
                              .socket_path = VARLINK_DEFAULT_SOCKET};
    struct error error = {"out of memory"};
    int r = overrides ? parse_options(argc, argv, &options) : -ENOMEM;
    if (r >= 0)
        return r;
    if (overrides && options.only_check) {
        r = check_config(&options.sources, &error);
    } else if (overrides) {
        prepare_process();
        r = daemon_run(&options.sources, options.socket_path, &error);
    }
    if (r < 0)
        log_error("%s", error.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

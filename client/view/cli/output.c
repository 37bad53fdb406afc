#include "client/view/cli/output.h"

#include "client/view/progress.h"

#include <fcntl.h>
#include <langinfo.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define DEFAULT_COLUMNS 100

// A process has one standard output.
static struct {
    const char *name;
    char *final_path;
    char *temporary_path;
    bool terminal;
    bool colour;
    bool wants_pager;
    unsigned columns;
    pid_t pager;
} output = {.name = "standard output", .columns = DEFAULT_COLUMNS};

static void clean_up(void) {
    if (output.temporary_path)
        unlink(output.temporary_path);
    if (output.pager > 0) {
        close(STDOUT_FILENO);
        waitpid(output.pager, NULL, 0);
    }
}

// When the reader has gone or the user has had enough, leave quietly, but not before the pager.
static void leave_on_signal(int number) {
    clean_up();
    if (number == SIGPIPE)
        _exit(EXIT_SUCCESS);
    signal(number, SIG_DFL);
    raise(number);
}

static void leave(void) {
    fflush(stdout);
    clean_up();
}

static int open_target(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    output.final_path = realpath(path, NULL) ?: must_have(strdup(path));
    char *temporary;
    must(asprintf(&temporary, "%s.XXXXXX", output.final_path));
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0) {
        free(temporary);
        return fd;
    }
    output.temporary_path = temporary;
    // It tells what the snapshot tells, so it is no more public than that.
    mode_t mask = umask(0);
    umask(mask);
    fchmod(fd, 0640 & ~mask);
    return fd;
}

void output_prepare(const char *path, bool use_pager) {
    static const int signals[] = {SIGPIPE, SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        if (sigaction(signals[i], &(struct sigaction){.sa_handler = leave_on_signal}, NULL) < 0)
            die(EXIT_FAILURE, "can't handle signals: %m");
    atexit(leave);
    if (path && !streq(path, "-")) {
        CLEANUP(closep) int fd = open_target(path);
        if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0)
            die(EXIT_FAILURE, "can't write %s: %m", path);
        output.name = path;
    }
    const char *term = getenv("TERM") ?: "dumb";
    bool capable = !streq(term, "dumb");
    struct winsize size;
    output.terminal = isatty(STDOUT_FILENO);
    output.colour = output.terminal && capable && !*(getenv("NO_COLOR") ?: "");
    output.wants_pager = use_pager && output.terminal && capable;
    if (output.terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        output.columns = MAX(size.ws_col, 40);
    if (isatty(STDERR_FILENO) && capable)
        progress_enable();
    static char buffer[64 * KIB];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
}

static void start_pager(void) {
    const char *pager = getenv("PROFVIEW_PAGER") ?: getenv("PAGER");
    int ends[2];
    if ((pager && !*pager) || pipe2(ends, O_CLOEXEC) < 0)
        return;
    output.pager = fork();
    if (output.pager == 0) {
        dup2(ends[0], STDIN_FILENO);
        setenv("LESS", "FRX", false);
        if (pager)
            execl("/bin/sh", "sh", "-c", pager, NULL);
        execlp("less", "less", NULL);
        execlp("cat", "cat", NULL);
        _exit(EXIT_FAILURE);
    }
    if (output.pager > 0)
        dup2(ends[1], STDOUT_FILENO);
    close(ends[0]);
    close(ends[1]);
}

void output_begin(void) {
    if (output.terminal)
        progress_disable();
    if (output.wants_pager)
        start_pager();
    output.wants_pager = false;
}

void output_check(void) {
    if (ferror(stdout))
        die(EXIT_FAILURE, "can't write %s: %m", output.name);
}

void output_finish(void) {
    fflush(stdout);
    output_check();
    if (output.temporary_path && rename(output.temporary_path, output.final_path) < 0)
        die(EXIT_FAILURE, "can't write %s: %m", output.name);
    free(TAKE(output.temporary_path));
}

bool output_is_terminal(void) {
    return output.terminal;
}

bool output_is_unicode(void) {
    return streq(nl_langinfo(CODESET), "UTF-8");
}

unsigned output_columns(void) {
    return output.columns;
}

unsigned output_cut_columns(void) {
    return output.terminal ? output.columns : UINT16_MAX;
}

const char *style(enum style which) {
    static const char *const sequences[] = {"\033[0m", "\033[1m", "\033[2m", "\033[1;33m"};
    return output.colour ? sequences[which] : "";
}

PRINTF(2, 0) static void print_safely(enum style which, const char *format, va_list arguments) {
    CLEANUP(freep) char *text = NULL;
    CLEANUP(buffer_release) struct buffer safe = {0};
    uint32_t length = must(vasprintf(&text, format, arguments));
    bool ends_line = ends_with(format, "\n");
    text[length - ends_line] = 0;
    buffer_put_text(&safe, which == STYLE_PLAIN ? "" : style(which));
    text_put_printable(&safe, text);
    buffer_printf(&safe, "%s%s", which == STYLE_PLAIN ? "" : style(STYLE_PLAIN),
                  ends_line ? "\n" : "");
    print_buffer(&safe);
}

void print(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_safely(STYLE_PLAIN, format, arguments);
    va_end(arguments);
}

void print_styled(enum style which, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_safely(which, format, arguments);
    va_end(arguments);
}

void print_buffer(struct buffer *text) {
    must(buffer_status(text));
    if (text->size > 0)
        fwrite_unlocked(text->data, 1, text->size, stdout);
    buffer_clear(text);
    output_check();
}

void print_json(json_object *value) {
    puts(must_have((void *)json_serialize(value)));
    json_object_put(value);
    output_check();
}

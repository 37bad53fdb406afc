#include "daemon/crash.h"

#include "core/base/io.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#define MAX_FRAMES 64
#define PATIENCE_SECONDS 5

// Not through log.c, whose thread, lock or heap may be what is broken.
PRINTF(1, 2) static void say(const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    (void)io_write_all(STDERR_FILENO, line, strlen(line));
}

// A module and an offset are what addr2line takes, and they don't give away the memory layout.
static void say_frame(unw_cursor_t *cursor, int depth) {
    unw_word_t pc = 0, offset = 0;
    unw_proc_info_t function;
    char name[128];
    Dl_info module;
    struct link_map *map = NULL;
    unw_get_reg(cursor, UNW_REG_IP, &pc);
    // In a stripped file libunwind offers the nearest exported name, which is another function's.
    bool is_named = unw_get_proc_name(cursor, name, sizeof name, &offset) == 0 &&
                    unw_get_proc_info(cursor, &function) == 0 && function.start_ip == pc - offset;
    if (dladdr1((void *)pc, &module, (void **)&map, RTLD_DL_LINKMAP))
        say("profd: #%d %s (%s+%#jx)\n", depth, is_named ? name : "[unknown]", module.dli_fname,
            (uintmax_t)(pc - map->l_addr));
    else
        say("profd: #%d [unknown]\n", depth);
}

static void on_crash(int number) {
    // The crashed thread may hold a lock that the unwinder needs, and the log may be stuck.
    alarm(PATIENCE_SECONDS);
    char thread[16] = "";
    prctl(PR_GET_NAME, thread);
    say("profd: version " PROFD_VERSION " got SIG%s in the thread %s. Please report this:\n",
        sigabbrev_np(number), thread);
    unw_context_t context;
    unw_cursor_t cursor;
    if (unw_getcontext(&context) == 0 && unw_init_local(&cursor, &context) == 0)
        for (int depth = 0; depth < MAX_FRAMES && unw_step(&cursor) > 0; depth++)
            say_frame(&cursor, depth);
    raise(number);
}

void crash_install_handler(void) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    static char spare_stack[128 * KIB];
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction ours = {.sa_handler = on_crash, .sa_flags = (int)(SA_RESETHAND | SA_ONSTACK)};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        // A sanitizer's own handler tells more.
        struct sigaction current;
        if (sigaction(signals[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(signals[i], &ours, NULL);
    }
}

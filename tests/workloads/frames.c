// frames KIND COMM: one kind of frame that is hard to unwind through.
#include "spin.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

FRAME static void leaf(void) {
    spin(SPIN_MS);
}

static volatile sig_atomic_t handled;

FRAME static void handler(int number __attribute__((unused))) {
    leaf(); // NOLINT(bugprone-signal-handler,cert-sig30-c)
    handled = 1;
}

FRAME static void interrupted(void) {
    ualarm(2000, 0);
    while (!handled)
        spin_rounds(1000);
}

FRAME static void signalled(int flags) {
    static char other_stack[256 * 1024];
    require(sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL) == 0,
            "stack");
    require(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags},
                      NULL) == 0,
            "signal");
    interrupted();
}

FRAME static int compare(const void *a, const void *b) {
    leaf();
    return *(const int *)a - *(const int *)b;
}

FRAME static void sorter(void) {
    qsort((int[]){2, 1}, 2, sizeof(int), compare);
}

FRAME static void realigned(size_t size) {
    _Alignas(128) char aligned[256] = {0};
    char *variable = memset(alloca(size), 0, size);
    leaf();
    KEEP(aligned);
    KEEP(variable);
}

FRAME __attribute__((noreturn)) static void never_returns(void) {
    leaf();
    _exit(0);
}

FRAME static void ends_in_call(void) {
    never_returns();
}

FRAME static void recurse(int depth) { // NOLINT(misc-no-recursion)
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
}

FRAME static void huge_frame(void) {
    char locals[200 * 1024];
    KEEP(locals);
    recurse(3);
}

FRAME static void recurse_to_huge(int depth) { // NOLINT(misc-no-recursion)
    if (depth > 1)
        recurse_to_huge(depth - 1);
    else
        huge_frame();
}

// The stack is within the copy at first, and later far beyond it.
FRAME static void *outgrow(void *comm) {
    name_thread("shallow");
    spin(SPIN_MS / 3);
    name_thread(comm);
    huge_frame();
    return NULL;
}

FRAME static void *in_thread(void *comm) {
    leaf();
    return comm;
}

FRAME static void run_thread(void *(*function)(void *), char *comm) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, function, comm) == 0 && pthread_join(thread, NULL) == 0,
            "thread");
}

#ifdef __GLIBC__
FRAME static void coroutine(void) {
    leaf();
}

FRAME static void run_coroutine(void) {
    static char stack[1 << 16];
    ucontext_t ours, theirs;
    require(getcontext(&theirs) == 0, "getcontext");
    theirs.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    theirs.uc_link = &ours;
    makecontext(&theirs, coroutine, 0);
    require(swapcontext(&ours, &theirs) == 0, "swapcontext");
}
#endif

#ifdef __x86_64__
// As in OpenSSL's AES-GCM, the frame is found by %rax, which the callee is known to leave alone.
void by_scratch(void);
__asm__(
    ".text; .type by_scratch,@function; by_scratch: .cfi_startproc\n"
    "mov %rsp,%rax; .cfi_def_cfa_register %rax\n"
    "sub $256,%rsp; and $-128,%rsp; call count_down; mov %rax,%rsp; .cfi_def_cfa_register %rsp\n"
    "ret; .cfi_endproc; .size by_scratch,.-by_scratch\n"
    ".type count_down,@function; count_down: .cfi_startproc\n"
    "mov $1000000,%ecx; 1: dec %ecx; jnz 1b\n"
    "ret; .cfi_endproc; .size count_down,.-count_down");

FRAME static void call_assembly(void) {
    for (long long end = thread_time_us() + SPIN_MS * 1000; thread_time_us() < end;)
        by_scratch();
}
#endif

FRAME static void read_clock(void) {
    struct timespec now;
    for (long long end = thread_time_us() + SPIN_MS * 1000; thread_time_us() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void call_stubs(void) {
    for (long long end = thread_time_us() + 4 * SPIN_MS * 1000; thread_time_us() < end;)
        for (int i = 0; i < 100000; i++)
            KEEP(abs(i));
}

FRAME static void format_numbers(void) {
    char text[64];
    for (long long end = thread_time_us() + 2 * SPIN_MS * 1000; thread_time_us() < end;)
        for (int i = 0; i < 1000; i++)
            snprintf(text, sizeof text, "%d %s", i, "text");
}

FRAME static void enter_kernel(void) {
    static char data[1 << 20];
    FILE *zeros = fopen("/dev/zero", "r");
    require(zeros != NULL, "/dev/zero");
    for (long long end = thread_time_us() + SPIN_MS * 1000; thread_time_us() < end;)
        for (int i = 0; i < 20; i++)
            require(read(fileno(zeros), data, sizeof data) > 0, "read");
}

#define IS(kind) (strcmp(argv[1], kind) == 0)

int main(int argc, char **argv) {
    require(argc == 3, "usage");
    name_thread(argv[2]);
    if (IS("signal") || IS("altstack"))
        signalled(IS("altstack") ? SA_ONSTACK : 0);
    if (IS("callback"))
        sorter();
    if (IS("realigned"))
        realigned((size_t)argc * 100);
    if (IS("noreturn"))
        ends_in_call();
    if (IS("deep"))
        recurse(700);
    if (IS("huge"))
        recurse_to_huge(4);
    if (IS("outgrow"))
        outgrow(argv[2]);
    if (IS("outgrow-thread"))
        run_thread(outgrow, argv[2]);
    if (IS("thread"))
        run_thread(in_thread, argv[2]);
    if (IS("outgrow-main")) {
        name_thread("shallow");
        spin(SPIN_MS / 3);
        name_thread(argv[2]);
        KEEP(alloca((size_t)argc << 16));
        leaf();
    }
#ifdef __GLIBC__
    if (IS("coroutine"))
        run_coroutine();
#endif
#ifdef __x86_64__
    if (IS("scratch"))
        call_assembly();
#endif
    if (IS("vdso"))
        read_clock();
    if (IS("stubs"))
        call_stubs();
    if (IS("format"))
        format_numbers();
    if (IS("kernel"))
        enter_kernel();
    return 0;
}

// compare_libunwind SAMPLES COMMAND...
// Samples the command, and unwinds each sample with our walker and with libunwind. Wherever both
// have tables, they must find the same caller. Prints the counts as JSON.
#include "core/perf/open.h"
#include "core/perf/ring.h"
#include "core/process/procfs.h"
#include "tests/tools/offline.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libunwind-ptrace.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define PERIOD_NS 200000
#define SLICE_US 50000

// libunwind's own callbacks take the context for theirs, so ours can't have it.
static struct {
    pid_t pid;
    struct offline *offline;
    struct record_layout layout;
    unw_addr_space_t space;
    void *context;
    struct registers registers;
    struct stack_copy stack;
    uint64_t samples, frames, complete, disagreements;
} test;

static int access_memory(unw_addr_space_t space UNUSED, unw_word_t address, unw_word_t *value,
                         int write UNUSED, void *context UNUSED) {
    // The process has moved on since, so only its code and tables are still as they were.
    if (address - (test.stack.address - MIB) < 2 * MIB)
        return stack_read(&test.stack, address, value) ? 0 : -UNW_EINVAL;
    struct iovec local = {value, sizeof *value}, remote = {(void *)address, sizeof *value};
    return process_vm_readv(test.pid, &local, 1, &remote, 1, 0) < 0 ? -UNW_EINVAL : 0;
}

static int access_register(unw_addr_space_t space UNUSED, unw_regnum_t number, unw_word_t *value,
                           int write UNUSED, void *context UNUSED) {
    *value = test.registers.pc;
    return number == UNW_REG_IP || registers_get(&test.registers, (uint64_t)number, value)
               ? 0
               : -UNW_EBADREG;
}

static void disagree(size_t depth, uint64_t theirs) {
    const struct offline_frame *frame = &test.offline->frames[depth];
    fprintf(stderr, "the caller of %s (%" PRIx64 "): %" PRIx64 ", but libunwind says %" PRIx64 "\n",
            frame->name, frame->pc, depth + 1 < test.offline->depth ? frame[1].pc : 0, theirs);
    test.disagreements++;
}

static void compare(void) {
    const struct offline *offline = test.offline;
    unw_cursor_t cursor;
    unw_proc_info_t info;
    unw_word_t pc;
    unw_init_remote(&cursor, test.space, test.context);
    for (size_t depth = 0; depth < offline->depth && offline->frames[depth].has_table; depth++) {
        if (_UPT_find_proc_info(test.space, offline->frames[depth].pc - (depth > 0), &info, 0,
                                test.context) < 0 ||
            unw_step(&cursor) <= 0 || unw_get_reg(&cursor, UNW_REG_IP, &pc) < 0)
            return;
        if (depth + 1 == offline->depth || offline->frames[depth + 1].pc != pc) {
            disagree(depth, pc);
            return;
        }
        test.frames++;
    }
}

static bool visit(void *context UNUSED, struct perf_event_header header, const void *body,
                  size_t depth UNUSED) {
    const struct arch *arch = arch_host();
    struct record_sample record;
    if (header.type != PERF_RECORD_SAMPLE ||
        record_parse_sample(test.layout, body, header.size - sizeof header, &record) < 0 ||
        !record.registers)
        return true;
    for (size_t i = 0; i < arch->perf_slots.count; i++)
        registers_set(&test.registers, arch->perf_slots.registers[i], record.registers[i]);
    test.stack =
        (struct stack_copy){record.stack, test.registers.values[arch->sp], record.stack_bytes, 8};
    struct walk_sample sample = {arch, record.registers, record.stack, record.stack_bytes};
    test.complete += offline_walk(test.offline, &sample) == TRUNCATION_NONE;
    test.samples++;
    compare();
    return true;
}

static int add_mapping(void *context UNUSED, const struct procfs_mapping *mapping) {
    if (mapping->executable)
        offline_map(test.offline, mapping->start, mapping->end, mapping->offset, mapping->path);
    return 0;
}

static void read_mappings(void) {
    CLEANUP(closep) int proc_fd = open("/proc", O_PATH);
    procfs_visit_mappings(proc_fd, (uint32_t)test.pid, add_mapping, NULL);
}

static bool run_a_slice(void) {
    int status;
    kill(test.pid, SIGCONT);
    usleep(SLICE_US);
    kill(test.pid, SIGSTOP);
    return waitpid(test.pid, &status, WUNTRACED) > 0 && WIFSTOPPED(status);
}

int main(int argc, char **argv) {
    static struct ring_reader reader = {.visit = visit};
    if (argc < 3 || (test.pid = fork()) < 0)
        return 2;
    if (test.pid == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        _exit(execvp(argv[2], argv + 2));
    }
    unw_accessors_t accessors = _UPT_accessors;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    test.space = unw_create_addr_space(&accessors, 0);
    test.context = _UPT_create(test.pid);
    test.offline = offline_new();
    unw_set_caching_policy(test.space, UNW_CACHE_GLOBAL);

    struct perf_event_attr attributes = perf_sample_attributes(
        &(struct event){.type = PERF_TYPE_SOFTWARE, .period = PERIOD_NS, .stack_bytes = 32 * KIB});
    struct ring ring = RING_NONE;
    test.layout = perf_layout(&attributes);
    bool alive = run_a_slice();
    int fd = (int)syscall(SYS_perf_event_open, &attributes, test.pid, -1, -1, 0);
    alive = alive && ring_map(&ring, fd, 16 * MIB, true) == 0 && ring_start(&ring) == 0;
    while (alive && test.samples < strtoull(argv[1], NULL, 10) && (alive = run_a_slice())) {
        read_mappings();
        ring_mark(&ring);
        ring_read_backward(&ring, &reader);
    }
    if (alive)
        kill(test.pid, SIGKILL);
    printf("{\"samples\": %" PRIu64 ", \"frames\": %" PRIu64 ", \"complete\": %" PRIu64
           ", \"disagreements\": %" PRIu64 "}\n",
           test.samples, test.frames, test.complete, test.disagreements);
    return 0;
}

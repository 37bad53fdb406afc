#include "daemon/sources/waits/stack_reading.h"

#include "arch/arch.h"

#include <sys/uio.h>

// A read ends early at the first page that is not mapped.
static size_t read_stack(uint32_t tid, uint64_t sp, void *to, size_t size) {
    struct iovec local = {.iov_base = to, .iov_len = size};
    struct iovec remote = {.iov_base = (void *)(uintptr_t)sp, .iov_len = size};
    ssize_t bytes = to && sp != 0 ? process_vm_readv((pid_t)tid, &local, 1, &remote, 1, 0) : 0;
    return (size_t)MAX(bytes, 0);
}

static bool has_run(const struct stack_reading *reading, uint32_t tid) {
    uint8_t mark = __atomic_load_n(&reading->marks[tid % PROBE_MARKS], __ATOMIC_ACQUIRE);
    return mark != probe_mark_of(tid);
}

static void read_stacks(struct job *job) {
    struct stack_reading *reading = CONTAINER_OF(job, struct stack_reading, job);
    for (size_t i = 0; i < reading->count; i++) {
        size_t room = MIN(reading->stack_bytes, reading->total_bytes - reading->stacks.size);
        uint32_t tid = reading->threads[i].tid;
        size_t bytes =
            read_stack(tid, reading->threads[i].sp, buffer_reserve(&reading->stacks, room), room);
        if (bytes == room && room < reading->stack_bytes)
            return;
        if (has_run(reading, tid))
            bytes = 0;
        reading->threads[i].bytes = (uint32_t)bytes;
        reading->stacks.size += bytes;
        reading->read_count++;
    }
}

static void free_reading(struct job *job) {
    struct stack_reading *reading = CONTAINER_OF(job, struct stack_reading, job);
    buffer_release(&reading->stacks);
    free(reading);
}

struct stack_reading *stack_reading_start(struct tracking *tracking, const struct probe *probe,
                                          struct stack_request request) {
    struct stack_reading *reading =
        calloc(1, sizeof *reading + request.count * sizeof reading->threads[0]);
    if (!reading)
        return NULL;
    uint32_t pid = request.threads->blocked.pid;
    struct job_owner owner = tenant_numbers(tenants_guess(tracking->tenants, pid));
    reading->job = (struct job){.run = read_stacks,
                                .destroy = free_reading,
                                .resource = {.kind = RESOURCE_PROCESS, .id = pid, .owner = owner},
                                .is_urgent = true,
                                .is_optional = true};
    reading->marks = probe_state(probe)->marks;
    reading->stack_bytes = request.stack_bytes;
    reading->total_bytes = request.total_bytes;
    reading->count = request.count;
    for (size_t i = 0; i < request.count; i++) {
        const struct probe_details *details = &request.threads[i];
        reading->threads[i].tid = details->blocked.tid;
        if (details->has_registers)
            reading->threads[i].sp = details->registers[arch_host()->saved.sp];
    }
    opener_submit(tracking->opener, &reading->job);
    return reading;
}

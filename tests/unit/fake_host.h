// Tracking without a kernel: records are made up, /proc is a folder, and the clock stands still.
#pragma once

#include "daemon/recorder/tracking/intake.h"
#include "daemon/recorder/tracking/replay.h"
#include "tests/unit/fake_clock.h"
#include "tests/unit/fake_root.h"

#include <sys/sysmacros.h>

#define HIGH 0x7f0000000000 // Where a randomised address might be.

static struct {
    struct fake_root proc;
    struct tracking tracking;
    struct intake intake;
    struct kernel *kernel;
    struct replay replay;
    int remaps;
    int gaps;
} host;

static inline void host_poll(void *context UNUSED) {}

static inline void host_on_remap(void *context UNUSED) {
    host.remaps++;
}

static inline void host_on_gap(void *context UNUSED, uint64_t start_ns UNUSED,
                               uint64_t end_ns UNUSED) {
    host.gaps++;
}

static inline int host_set_up(void **state UNUSED) {
    memset(&host, 0, sizeof host);
    host.proc = fake_root_new();
    struct tracking_settings settings = {
        .proc_fd = host.proc.fd, .nudge_fd = -1, .opener = {.now = test_now, .poll = host_poll}};
    assert_int_equal(tracking_init(&host.tracking, settings), 0);
    host.intake.tracking = &host.tracking;
    host.kernel = kernel_new(host.proc.fd);
    replay_init(&host.replay, &host.tracking, host.kernel,
                (struct replay_listener){.on_remap = host_on_remap, .on_gap = host_on_gap});
    return 0;
}

static inline int host_tear_down(void **state UNUSED) {
    replay_release(&host.replay);
    kernel_free(host.kernel);
    while (!tracking_release(&host.tracking)) {
    }
    fake_root_release(&host.proc);
    return 0;
}

// Returns the time, a millisecond on.
static inline uint64_t host_tick(void) {
    return atomic_fetch_add(&test_time_ns, NS_PER_MS) + NS_PER_MS;
}

static inline void host_write(uint32_t pid, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%u/%s", pid, name);
    fake_root_write(&host.proc, path, text);
}

// A process with one thread, in a unit of its own name, that has been there since the boot.
static inline void host_show_process(uint32_t pid, const char *comm, const char *maps) {
    char path[128];
    char text[256];
    snprintf(path, sizeof path, "task/%u/stat", pid);
    snprintf(text, sizeof text, "%u (%s) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1 0", pid, comm);
    host_write(pid, path, text);
    snprintf(text, sizeof text, "0::/system.slice/%s.service\n", comm);
    host_write(pid, "cgroup", text);
    host_write(pid, "maps", maps);
}

static inline void host_hide_process(uint32_t pid) {
    char from[16];
    char to[32];
    snprintf(from, sizeof from, "%u", pid);
    snprintf(to, sizeof to, "gone-%u", pid);
    assert_int_equal(renameat(host.proc.fd, from, host.proc.fd, to), 0);
}

static inline void host_record(uint32_t type, struct record_other record) {
    record.time_ns = host_tick();
    if (!record.name)
        record.name = "";
    intake_record(&host.intake, type, &record);
    intake_finish(&host.intake);
}

static inline void host_exec(uint32_t pid, const char *comm) {
    host_record(PERF_RECORD_COMM,
                (struct record_other){.pid = pid, .tid = pid, .is_exec = true, .name = comm});
}

static inline void host_fork(uint32_t parent, uint32_t pid, uint32_t tid) {
    host_record(
        PERF_RECORD_FORK,
        (struct record_other){.pid = pid, .tid = tid, .parent_pid = parent, .parent_tid = parent});
}

static inline void host_exit(uint32_t pid, uint32_t tid) {
    host_record(PERF_RECORD_EXIT, (struct record_other){.pid = pid, .tid = tid});
}

// One page of a file on device 8:1.
static inline void host_map(uint32_t pid, uint64_t address, uint64_t inode, const char *path) {
    host_record(PERF_RECORD_MMAP2, (struct record_other){.pid = pid,
                                                         .tid = pid,
                                                         .address = address,
                                                         .length = 0x1000,
                                                         .device = makedev(8, 1),
                                                         .inode = inode,
                                                         .name = path});
}

static inline void host_catch_up(void) {
    replay_fetch(&host.replay);
    replay_until(&host.replay, host_tick());
}

// What a sample at that time would find at that address: a path, "anonymous" or "unknown".
static inline const char *host_code_at(uint32_t pid, uint64_t address, uint64_t time_ns) {
    replay_until(&host.replay, time_ns);
    const struct thread *thread = replay_find_thread(&host.replay, pid, pid, time_ns);
    const struct space *space =
        thread ? replay_space_at(&host.replay, thread->process, time_ns) : NULL;
    const struct range *range = space ? ranges_find(&space->ranges, address) : NULL;
    if (!range || range->owner == OWNER_UNKNOWN)
        return "unknown";
    const struct file *file = file_of_owner(range->owner);
    return file ? file->path : "anonymous";
}

static inline const char *host_code_now(uint32_t pid, uint64_t address) {
    host_catch_up();
    return host_code_at(pid, address, test_now());
}

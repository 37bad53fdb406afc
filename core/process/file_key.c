#include "core/process/file_key.h"

#include "core/perf/open.h"
#include "core/process/procfs.h"

#include <sched.h>
#include <sys/mman.h>

#define RING_BYTES (16 * KIB) // A few records with the longest path.
#define MAX_TRIES 3

// The search for one mapping of ours.
struct search {
    uint64_t address;
    bool is_found;
    struct file_key key;
};

static bool visit_record(void *context, struct perf_event_header header, const void *body,
                         size_t depth UNUSED) {
    struct search *search = context;
    struct record_other record;
    if (header.type == PERF_RECORD_MMAP2 && record_parse_other(header, body, &record) == 0 &&
        record.tid == (uint32_t)gettid() && record.address == search->address) {
        search->is_found = true;
        search->key = (struct file_key){
            .device = record.device, .inode = record.inode, .generation = record.generation};
    }
    return true;
}

// The event is on our CPU, since one on our thread would slow every context switch of the host.
// So it misses the mapping if we move to another CPU just then.
static int try_recording(int fd, struct search *search) {
    CLEANUP(ring_release) struct ring ring = RING_NONE;
    int event_fd = perf_open(perf_mapping_attributes(), sched_getcpu());
    if (event_fd < 0)
        return event_fd;
    int r = ring_map(&ring, event_fd, MAX(RING_BYTES, (size_t)getpagesize()), false);
    if (r == 0)
        r = ring_start(&ring);
    if (r < 0)
        return r;
    void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (address == MAP_FAILED)
        return last_error();
    munmap(address, 1);
    search->address = (uintptr_t)address;
    struct ring_reader reader;
    reader.visit = visit_record;
    reader.context = search;
    ring_read_forward(&ring, &reader);
    return 0;
}

int file_key_as_recorded(int fd, struct file_key *key) {
    struct search search = {.is_found = false};
    for (int tries = 0; tries < MAX_TRIES && !search.is_found; tries++) {
        int r = try_recording(fd, &search);
        if (r < 0)
            return r;
    }
    if (!search.is_found)
        return -EAGAIN;
    *key = search.key;
    return 0;
}

static int visit_line(void *context, const struct procfs_mapping *mapping) {
    struct search *search = context;
    if (mapping->start <= search->address && search->address < mapping->end) {
        search->is_found = true;
        search->key = (struct file_key){.device = mapping->device, .inode = mapping->inode};
    }
    return 0;
}

int file_key_as_listed(int proc_fd, int fd, struct file_key *key) {
    void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (address == MAP_FAILED)
        return last_error();
    struct search search = {.address = (uintptr_t)address};
    int r = procfs_visit_mappings(proc_fd, (uint32_t)getpid(), visit_line, &search);
    munmap(address, 1);
    if (r < 0)
        return r;
    if (!search.is_found)
        return -ENOENT;
    *key = search.key;
    return 0;
}

#include "daemon/recorder/tracking/sideband.h"

#include "core/perf/open.h"
#include "core/perf/ring.h"
#include "core/process/cpus.h"

#define RING_BYTES (512 * KIB) // The side-band of about 500 execs.
#define MANY_CPUS 32           // From here on each ring is half that.
#define LARGEST_RECORD_BYTES (PATH_MAX + 256)
#define MAX_CHANGES 200000
// In a storm of short processes, errands would cost more than they tell.
#define ERRAND_COST_NS (4 * NS_PER_MS)
#define ERRAND_BURST_NS NS_PER_SEC

struct sideband_cpu {
    struct ring ring;
    uint64_t newest_ns;
};

struct sideband {
    int proc_fd;
    struct opener *opener;
    struct files *files;
    pthread_mutex_t lock;
    struct table changes;
    uint64_t order;
    uint64_t gap_ns; // The start of a gap that is not in `changes` yet, or 0.
    uint64_t gap_end_ns;
    uint64_t errand_credit_ns;
    uint32_t jit_pids[256]; // Recent ones, whose /tmp has been fetched.
    struct sideband_cpu *reading;
    struct ring_reader reader;
    int cpu_limit;
    struct sideband_cpu cpus[];
};

void change_release(struct change *change) {
    files_count_owner(change->range.owner, -1);
    free(change->data);
    if (change->kind == CHANGE_JIT_FOLDER)
        closep(&change->folder_fd);
}

static void note_gap(struct sideband *sideband, uint64_t start_ns) {
    sideband->gap_ns = MIN(sideband->gap_ns ?: UINT64_MAX, start_ns);
    sideband->gap_end_ns = now_ns();
}

static void add_change(struct sideband *sideband, struct change change) {
    change.order = sideband->order++;
    if (table_append(&sideband->changes, &change) < 0) {
        note_gap(sideband, change.time_ns);
        change_release(&change);
    }
}

// Fetches from /proc what a process may no longer be there to give at its first sample.
struct errand {
    struct job job;
    struct sideband *sideband;
    struct change change;
};

static void run_errand(struct job *job) {
    struct errand *errand = CONTAINER_OF(job, struct errand, job);
    struct sideband *sideband = errand->sideband;
    struct change *change = &errand->change;
    if (change->kind == CHANGE_IDENTITY) {
        change->data = identity_read(sideband->proc_fd, change->pid);
    } else {
        change->namespace_pid = procfs_namespace_pid(sideband->proc_fd, change->pid);
        change->folder_fd = locate_temporary_folder(sideband->proc_fd, change->tid);
    }
    LOCKED(&sideband->lock);
    if (change->data || change->folder_fd >= 0)
        add_change(sideband, *change);
}

static void free_errand(struct job *job) {
    free(job);
}

static void send_errand(struct sideband *sideband, enum change_kind kind,
                        const struct change *cause) {
    uint64_t credit_ns = MAX(sideband->errand_credit_ns, cause->time_ns) + ERRAND_COST_NS;
    struct errand *errand =
        credit_ns > cause->time_ns + ERRAND_BURST_NS ? NULL : malloc(sizeof *errand);
    if (!errand)
        return;
    sideband->errand_credit_ns = credit_ns;
    *errand =
        (struct errand){{run_errand, free_errand, .urgent = true},
                        sideband,
                        {cause->time_ns, .kind = kind, cause->pid, cause->tid, .folder_fd = -1}};
    opener_post(sideband->opener, &errand->job);
}

static uint32_t *jit_slot(struct sideband *sideband, uint32_t pid) {
    return &sideband->jit_pids[pid % ARRAY_SIZE(sideband->jit_pids)];
}

static void add_record(struct sideband *sideband, uint32_t type,
                       const struct record_other *record) {
    struct change change = {
        .time_ns = record->time_ns,
        .pid = record->pid,
        .tid = record->tid,
        .parent_pid = record->parent_pid,
        .parent_tid = record->parent_tid,
        .range = {record->address, record->address + record->length, record->offset},
    };
    struct mapped_file mapping = {record->tid,
                                  change.range.start,
                                  change.range.end,
                                  {record->device, record->inode, record->generation},
                                  record->name};
    // Tasks outside our pid namespace all have the id 0.
    if (record->pid == 0 && type != PERF_RECORD_KSYMBOL)
        return;
    switch (type) {
    case PERF_RECORD_MMAP2:
        change.kind = CHANGE_MAP;
        change.range.owner = files_acquire(sideband->files, &mapping, true);
        if (change.range.owner == OWNER_ANONYMOUS &&
            *jit_slot(sideband, change.pid) != change.pid) {
            *jit_slot(sideband, change.pid) = change.pid;
            send_errand(sideband, CHANGE_JIT_FOLDER, &change);
        }
        break;
    case PERF_RECORD_COMM:
        change.kind = record->is_exec ? CHANGE_EXEC : CHANGE_COMM;
        snprintf(change.comm, sizeof change.comm, "%s", record->name);
        if (record->is_exec)
            send_errand(sideband, CHANGE_IDENTITY, &change);
        if (record->is_exec && *jit_slot(sideband, change.pid) == change.pid)
            *jit_slot(sideband, change.pid) = 0;
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change.kind = type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
        break;
    case PERF_RECORD_KSYMBOL:
        change.kind = CHANGE_KERNEL_CODE;
        change.data = record->is_removal ? NULL : strdup(record->name);
        break;
    default:
        return;
    }
    add_change(sideband, change);
}

static bool visit(void *context, struct perf_event_header header, const void *body,
                  size_t depth UNUSED) {
    struct sideband *sideband = context;
    struct record_other record;
    if (record_parse_other(header, body, &record) < 0 || sideband->changes.count >= MAX_CHANGES) {
        note_gap(sideband, sideband->reading->newest_ns);
        return true;
    }
    // A LOST record comes only with the next record that fits. The full ring has told us already.
    add_record(sideband, header.type, &record);
    sideband->reading->newest_ns = record.time_ns;
    return true;
}

static void read_ring(struct sideband *sideband, struct sideband_cpu *cpu) {
    if (!cpu->ring.page)
        return;
    ring_mark(&cpu->ring);
    sideband->reading = cpu;
    if (cpu->ring.head == cpu->ring.tail)
        return;
    size_t room = ring_read_forward(&cpu->ring, &sideband->reader);
    if (room < cpu->ring.size / 4 * 3)
        opener_alert(sideband->opener);
    if (room < LARGEST_RECORD_BYTES)
        note_gap(sideband, cpu->newest_ns);
}

static void read_rings(void *context) {
    struct sideband *sideband = context;
    LOCKED(&sideband->lock);
    for (int cpu = 0; cpu < sideband->cpu_limit; cpu++)
        read_ring(sideband, &sideband->cpus[cpu]);
}

void sideband_take(struct sideband *sideband, struct table *changes) {
    read_rings(sideband);
    LOCKED(&sideband->lock);
    uint32_t count = sideband->changes.count;
    int first = table_extend(changes, count + (sideband->gap_ns != 0));
    if (first < 0)
        return;
    if (count > 0)
        memcpy(table_row(changes, (uint32_t)first), sideband->changes.rows,
               count * sizeof(struct change));
    if (sideband->gap_ns != 0)
        *(struct change *)table_row(changes, changes->count - 1) = (struct change){
            sideband->gap_ns, sideband->order++, CHANGE_GAP, .range.end = sideband->gap_end_ns};
    sideband->gap_ns = 0;
    table_release(&sideband->changes);
}

void sideband_report_gap(struct sideband *sideband, uint64_t start_ns) {
    LOCKED(&sideband->lock);
    note_gap(sideband, start_ns);
}

int sideband_open_cpu(struct sideband *sideband, int cpu, struct error *error) {
    LOCKED(&sideband->lock);
    struct ring *ring = &sideband->cpus[cpu].ring;
    size_t size = RING_BYTES / (sideband->cpu_limit < MANY_CPUS ? 1 : 2);
    if (ring->page)
        return 0;
    int fd = perf_open(perf_sideband_attributes(), cpu);
    if (fd < 0)
        return perf_explain_open(fd, "dummy", error);
    int r = ring_map(ring, fd, size, false);
    if (r < 0)
        return perf_explain_map(r, size, error);
    sideband->cpus[cpu].newest_ns = now_ns();
    r = opener_watch(sideband->opener, ring->fd) ?: ring_start(ring);
    if (r < 0) {
        ring_release(ring);
        return error_set(error, r, "can't start following processes: %s", strerror(-r));
    }
    return 0;
}

void sideband_close_cpu(struct sideband *sideband, int cpu) {
    LOCKED(&sideband->lock);
    read_ring(sideband, &sideband->cpus[cpu]);
    ring_release(&sideband->cpus[cpu].ring);
}

bool sideband_is_alive(struct sideband *sideband, int cpu) {
    LOCKED(&sideband->lock);
    uint64_t before_ns = perf_enabled_ns(sideband->cpus[cpu].ring.fd);
    // A coarse scheduler clock may need more than one try to move.
    for (int tries = 0; tries < 12; tries++) {
        if (perf_enabled_ns(sideband->cpus[cpu].ring.fd) != before_ns)
            return true;
        usleep(1U << tries);
    }
    return false;
}

void sideband_check_opener(struct sideband *sideband) {
    opener_check(sideband->opener);
}

struct opener *sideband_opener(struct sideband *sideband) {
    return sideband->opener;
}

struct files *sideband_files(struct sideband *sideband) {
    return sideband->files;
}

int sideband_cpu_limit(const struct sideband *sideband) {
    return sideband->cpu_limit;
}

bool sideband_free(struct sideband *sideband) {
    if (!sideband)
        return true;
    if (!opener_free(sideband->opener))
        return false;
    for (uint32_t i = 0; i < sideband->changes.count; i++)
        change_release(table_row(&sideband->changes, i));
    table_release(&sideband->changes);
    for (int cpu = 0; cpu < sideband->cpu_limit; cpu++)
        ring_release(&sideband->cpus[cpu].ring);
    files_free(sideband->files);
    free(sideband);
    return true;
}

int sideband_new(int proc_fd, int nudge_fd, struct sideband **result, struct error *error) {
    struct cpu_list possible;
    int r = cpu_list_read("possible", &possible);
    if (r < 0)
        return error_set(error, r, "can't list the CPUs in /sys: %s", strerror(-r));
    struct sideband *sideband =
        calloc(1, sizeof *sideband + (size_t)possible.limit * sizeof sideband->cpus[0]);
    if (!sideband)
        return error_set(error, -ENOMEM, "out of memory");
    sideband->proc_fd = proc_fd;
    sideband->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    sideband->changes = TABLE_OF(struct change);
    sideband->reader.visit = visit;
    sideband->reader.context = sideband;
    sideband->cpu_limit = possible.limit;
    for (int cpu = 0; cpu < possible.limit; cpu++)
        sideband->cpus[cpu].ring = RING_NONE;
    r = opener_new(read_rings, sideband, &sideband->opener);
    if (r == 0 && !(sideband->files = files_new(sideband->opener, proc_fd, nudge_fd)))
        r = -ENOMEM;
    if (r < 0) {
        sideband_free(sideband);
        return error_set(error, r, "can't start the opener: %s", strerror(-r));
    }
    *result = sideband;
    return 0;
}

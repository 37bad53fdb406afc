#include "daemon/recorder/tracking/sideband.h"

#include "core/perf/open.h"
#include "daemon/base/lock.h"
#include "daemon/recorder/tracking/intake.h"

#define RING_BYTES (512 * KIB) // The side-band of about 500 execs.
#define MANY_CPUS 32           // From here on each ring is half that.
#define LARGEST_RECORD_BYTES (PATH_MAX + 256)

struct sideband_cpu {
    struct ring ring;
    uint64_t newest_ns;
};

struct sideband {
    struct tracking *tracking;
    pthread_mutex_t lock; // For the rest.
    struct intake intake;
    struct sideband_cpu *reading;
    struct ring_reader reader;
    int cpu_limit;
    struct sideband_cpu cpus[];
};

// A LOST record comes only with the next record that fits, so a full ring is what tells of a gap.
static bool visit(void *context, struct perf_event_header header, const void *body,
                  size_t depth UNUSED) {
    struct sideband *sideband = context;
    struct record_other record;
    if (intake_skips(&sideband->intake, header, body))
        return true;
    if (record_parse_other(header, body, &record) < 0) {
        changes_note_gap(sideband->tracking->changes, sideband->reading->newest_ns, now_ns());
        return true;
    }
    intake_record(&sideband->intake, header.type, &record);
    sideband->reading->newest_ns = record.time_ns;
    return true;
}

static void read_ring(struct sideband *sideband, struct sideband_cpu *cpu) {
    if (!cpu->ring.page)
        return;
    ring_mark(&cpu->ring);
    if (cpu->ring.head == cpu->ring.tail)
        return;
    sideband->reading = cpu;
    size_t room = ring_read_forward(&cpu->ring, &sideband->reader);
    intake_finish(&sideband->intake);
    if (room < cpu->ring.size / 4 * 3)
        opener_alert(sideband->tracking->opener);
    if (room < LARGEST_RECORD_BYTES)
        changes_note_gap(sideband->tracking->changes, cpu->newest_ns, now_ns());
}

void sideband_read(void *context) {
    struct sideband *sideband = context;
    LOCKED(&sideband->lock);
    for (int cpu = 0; cpu < sideband->cpu_limit; cpu++)
        read_ring(sideband, &sideband->cpus[cpu]);
}

int sideband_open_cpu(struct sideband *sideband, int cpu, struct error *error) {
    static const struct event dummy = {.name = "dummy"};
    struct perf_ring_request request = {
        .attributes = perf_sideband_attributes(),
        .event = &dummy,
        .size_bytes = sideband->cpu_limit < MANY_CPUS ? RING_BYTES : RING_BYTES / 2};
    LOCKED(&sideband->lock);
    struct ring *ring = &sideband->cpus[cpu].ring;
    int r = perf_open_ring(&request, cpu, ring, error);
    if (r < 0)
        return r;
    sideband->cpus[cpu].newest_ns = now_ns();
    r = opener_watch(sideband->tracking->opener, ring->fd);
    if (r == 0)
        r = ring_start(ring);
    if (r == 0)
        return 0;
    ring_release(ring);
    return error_set(error, r, "can't start following processes: %s", strerror(-r));
}

void sideband_close_cpu(struct sideband *sideband, int cpu) {
    LOCKED(&sideband->lock);
    read_ring(sideband, &sideband->cpus[cpu]);
    ring_release(&sideband->cpus[cpu].ring);
}

bool sideband_is_alive(struct sideband *sideband, int cpu) {
    LOCKED(&sideband->lock);
    return perf_is_alive(sideband->cpus[cpu].ring.fd);
}

struct sideband *sideband_new(struct tracking *tracking, int cpu_limit) {
    struct sideband *sideband =
        calloc(1, sizeof *sideband + (size_t)cpu_limit * sizeof sideband->cpus[0]);
    if (!sideband)
        return NULL;
    sideband->tracking = tracking;
    sideband->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    sideband->intake.tracking = tracking;
    sideband->reader.visit = visit;
    sideband->reader.context = sideband;
    sideband->cpu_limit = cpu_limit;
    for (int cpu = 0; cpu < cpu_limit; cpu++)
        sideband->cpus[cpu].ring = RING_NONE;
    return sideband;
}

void sideband_free(struct sideband *sideband) {
    if (!sideband)
        return;
    for (int cpu = 0; cpu < sideband->cpu_limit; cpu++)
        ring_release(&sideband->cpus[cpu].ring);
    free(sideband);
}

// replay_rings CPUS SECONDS: what a large host costs. This machine is sampled as often as CPUS at
// 99 Hz would be, the records are dealt onto that many rings in memory, and the daemon's own code
// takes them from there to the history. The dealing is left out of the cost.
#include "core/base/units.h"
#include "daemon/recorder/pipeline/pipeline.h"
#include "daemon/resolver/child/resolver.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <sys/resource.h>

#define FREQUENCY 99
#define DEALING_INTERVAL_US 2000
#define WARM_UP_NS (5 * NS_PER_SEC)

struct rig {
    struct source *live;
    struct harvest harvest; // Only its one source is used.
    struct pipeline *pipeline;
    struct arena arena;
    struct ring_reader dealer;
    int next_cpu;
    atomic_bool done;
};

static struct error error;

static void must(int r) {
    if (r < 0) {
        fprintf(stderr, "replay_rings: %s: %s\n", strerror(-r), error.text);
        exit(1);
    }
}

static void write_ring(const struct ring *ring, uint64_t position, const void *data, size_t size) {
    size_t offset = position & (ring->size - 1), first = MIN(size, ring->size - offset);
    memcpy((uint8_t *)ring->data + offset, data, first);
    memcpy((uint8_t *)ring->data, (const uint8_t *)data + first, size - first);
}

static bool deal(void *context, struct perf_event_header header, const void *body,
                 size_t depth UNUSED) {
    struct rig *rig = context;
    const struct source *source = rig->harvest.sources[0];
    const struct ring *ring = &source->cpus[rig->next_cpu++ % source->cpu_limit].ring;
    uint64_t head = ring->page->data_head - header.size;
    write_ring(ring, head, &header, sizeof header);
    write_ring(ring, head + sizeof header, body, header.size - sizeof header);
    __atomic_store_n(&ring->page->data_head, head, __ATOMIC_RELEASE);
    return true;
}

static void *keep_dealing(void *argument) {
    struct rig *rig = argument;
    for (; !rig->done; usleep(DEALING_INTERVAL_US)) {
        for (int cpu = 0; cpu < rig->live->cpu_limit; cpu++) {
            ring_mark(&rig->live->cpus[cpu].ring);
            ring_read_backward(&rig->live->cpus[cpu].ring, &rig->dealer);
        }
    }
    return NULL;
}

static struct source *new_source(int cpus, uint64_t frequency) {
    struct event event = {"cpu-clock", STREAM_CPU, PERF_TYPE_SOFTWARE};
    struct source_settings settings = {frequency, 32 * KIB, 0, 128 * MIB, cpus, cpus};
    struct source *source = NULL;
    must(source_new(&event, &settings, &source, &error));
    return source;
}

static void set_up(struct rig *rig, int cpus) {
    int real_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN), proc_fd = open("/proc", O_PATH);
    struct source *source = rig->harvest.sources[rig->harvest.source_count++] =
        new_source(cpus, FREQUENCY);
    struct sideband *sideband = NULL;
    struct history *history = NULL;
    for (int cpu = 0; cpu < cpus; cpu++) {
        source->cpus[cpu].ring =
            (struct ring){-1, calloc(1, sizeof(struct perf_event_mmap_page)),
                          calloc(1, source->ring_bytes), source->ring_bytes, source->margin_bytes};
        source->cpus[cpu].read_ns = now_ns();
    }
    rig->live = new_source(real_cpus, (uint64_t)(FREQUENCY * cpus / real_cpus));
    rig->dealer.visit = deal;
    rig->dealer.context = rig;
    must(arena_open(&rig->arena));
    must(sideband_new(proc_fd, -1, &sideband, &error));
    must(history_new(-1, (struct history_limits){900 * NS_PER_SEC, 512 * MIB}, wall_offset_ns(),
                     &history));
    history->journal = true;
    must(pipeline_new(history, sideband, &rig->arena, open("/", O_PATH), proc_fd, NULL,
                      &rig->pipeline));
    for (int cpu = 0; cpu < real_cpus; cpu++) {
        must(sideband_open_cpu(sideband, cpu, &error));
        must(source_open_cpu(rig->live, cpu, &error));
        must(ring_start(&rig->live->cpus[cpu].ring));
    }
    must(pipeline_start(rig->pipeline));
}

static void harvest_for(struct rig *rig, uint64_t duration_ns) {
    struct source *source = rig->harvest.sources[0];
    for (uint64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns;) {
        usleep((useconds_t)(source_ring_ns(source) / 5 * 2 / NS_PER_US));
        struct round *round = rig->harvest.reader.round = round_new(&rig->arena);
        must(round ? 0 : -ENOMEM);
        round->harvest = &rig->harvest;
        round->horizon_ns = now_ns();
        for (int cpu = 0; cpu < source->cpu_limit; cpu++)
            ring_mark(&source->cpus[cpu].ring);
        for (int cpu = 0; cpu < source->cpu_limit; cpu++)
            source_read(source, cpu, &rig->harvest.reader);
        source_report_losses(source, round, true);
        pipeline_post_round(rig->pipeline, round);
    }
}

static uint64_t cost_ns(const struct rig *rig, pthread_t dealer) {
    clockid_t dealer_clock, resolver_clock;
    pthread_getcpuclockid(dealer, &dealer_clock);
    clock_getcpuclockid(rig->pipeline->batch.link.pid, &resolver_clock);
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(dealer_clock) + clock_ns(resolver_clock);
}

static uint64_t resident_bytes(pid_t pid, const char *label) {
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(closep) int proc_fd = open("/proc", O_PATH);
    must(procfs_read(proc_fd, (uint32_t)pid, 0, "status", &text));
    return strtoull(strstr((char *)text.data, label) + strlen(label), NULL, 10) * KIB;
}

int main(int argc, char **argv) {
    static struct rig rig;
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    if (argc == 2 && streq(argv[1], RESOLVER_ARGUMENT))
        resolver_main();
    must(argc == 3 ? 0 : -EINVAL);
    int cpus = (int)strtol(argv[1], NULL, 10);
    uint64_t duration_ns = strtoull(argv[2], NULL, 10) * NS_PER_SEC;
    pthread_t dealer;
    setpriority(PRIO_PROCESS, 0, -10); // As profd does.
    rig.harvest.reader.writer = ROUND_WRITER(&rig.arena);
    set_up(&rig, cpus);
    must(thread_start(&dealer, "dealer", keep_dealing, &rig));

    const struct pipeline_figures *figures = &rig.pipeline->figures;
    harvest_for(&rig, WARM_UP_NS);
    uint64_t start_ns = now_ns(), spent_ns = cost_ns(&rig, dealer),
             samples = figures->history_samples;
    harvest_for(&rig, duration_ns);
    double elapsed_ns = (double)(now_ns() - start_ns);
    spent_ns = cost_ns(&rig, dealer) - spent_ns;
    samples = figures->history_samples - samples;
    uint64_t ring_bytes = rig.harvest.sources[0]->ring_bytes * (uint64_t)cpus;
    uint64_t memory_bytes = resident_bytes(getpid(), "RssAnon:") +
                            resident_bytes(getpid(), "RssShmem:") +
                            resident_bytes(rig.pipeline->batch.link.pid, "RssAnon:") - ring_bytes;
    printf("samples: %.0f a second, %ju lost\n", (double)samples * 1e9 / elapsed_ns,
           (uintmax_t)figures->lost_samples);
    printf("CPU: %.1f%% of one core, %.1f us a sample\n", 100 * (double)spent_ns / elapsed_ns,
           (double)spent_ns / 1e3 / (double)samples);
    printf("memory: rings %s, working memory %s, history %.1f B a sample\n",
           units_size(ring_bytes).text, units_size(memory_bytes).text,
           (double)figures->history_bytes / (double)figures->history_samples);
    fflush(stdout);
    _exit(0);
}

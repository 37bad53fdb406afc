// replay_rings CPUS SECONDS: what a large host costs. This machine is sampled as often as CPUS at
// 99 Hz would be, the records are dealt onto that many rings in memory, and the daemon's own code
// takes them from there to the history. The dealing is left out of the cost.
#include "core/base/text.h"
#include "core/base/units.h"
#include "daemon/recorder/harvest/feed_read.h"
#include "daemon/recorder/pipeline/pipeline.h"
#include "daemon/recorder/tracking/sideband.h"
#include "daemon/resolver/child/resolver.h"
#include "daemon/resolver/protocol.h"
#include "daemon/sources/events/events.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <sys/resource.h>

#define FREQUENCY 99
#define DEALING_INTERVAL_US 2000
#define WARM_UP_NS (5 * NS_PER_SEC)

struct rig {
    struct feed *live;
    struct source source;
    struct source_list no_sources;
    struct feed_set dealt; // It has one feed.
    struct feed_reader reader;
    struct tracking tracking;
    struct pipeline *pipeline;
    pid_t resolver;
    struct arena arena;
    struct ring_reader dealer;
    int next_cpu;
};

static struct error error;

static void must(int r) {
    if (r < 0) {
        fprintf(stderr, "replay_rings: %s: %s\n", strerror(-r), error.text);
        exit(1);
    }
}

static void write_ring(const struct ring *ring, uint64_t position, const void *data, size_t size) {
    size_t offset = position & (ring->size - 1);
    size_t first = MIN(size, ring->size - offset);
    memcpy((uint8_t *)ring->data + offset, data, first);
    memcpy((uint8_t *)ring->data, (const uint8_t *)data + first, size - first);
}

static bool deal(void *context, struct perf_event_header header, const void *body,
                 size_t depth UNUSED) {
    struct rig *rig = context;
    const struct feed *feed = rig->dealt.feeds[0];
    const struct ring *ring = &feed->cpus[rig->next_cpu++ % feed->cpu_limit].ring;
    uint64_t head = ring->page->data_head - header.size;
    write_ring(ring, head, &header, sizeof header);
    write_ring(ring, head + sizeof header, body, header.size - sizeof header);
    __atomic_store_n(&ring->page->data_head, head, __ATOMIC_RELEASE);
    return true;
}

static void *keep_dealing(void *argument) {
    struct rig *rig = argument;
    while (usleep(DEALING_INTERVAL_US) == 0) {
        for (int cpu = 0; cpu < rig->live->cpu_limit; cpu++) {
            ring_mark(&rig->live->cpus[cpu].ring);
            ring_read_backward(&rig->live->cpus[cpu].ring, &rig->dealer);
        }
    }
    return NULL;
}

static struct feed *new_feed(int cpus, uint64_t frequency) {
    struct event event = {.name = "cpu-clock", .kind = STREAM_CPU, .type = PERF_TYPE_SOFTWARE};
    struct feed_settings settings = {.frequency = frequency,
                                     .stack_bytes = 32 * KIB,
                                     .budget_bytes = 128 * MIB,
                                     .online_cpus = cpus,
                                     .cpu_limit = cpus};
    struct feed *feed = NULL;
    must(feed_new(&event, &settings, &feed, &error));
    return feed;
}

static void make_rings_in_memory(struct rig *rig, int cpus) {
    struct feed *feed = new_feed(cpus, FREQUENCY);
    rig->source.type = &source_events;
    feed->source = &rig->source;
    rig->dealt.feeds[rig->dealt.count++] = feed;
    for (int cpu = 0; cpu < cpus; cpu++) {
        feed->cpus[cpu].ring = (struct ring){.fd = -1,
                                             .page = calloc(1, sizeof(struct perf_event_mmap_page)),
                                             .data = calloc(1, feed->ring_bytes),
                                             .size = feed->ring_bytes,
                                             .margin_bytes = feed->margin_bytes};
        feed->cpus[cpu].read_ns = now_ns();
    }
}

static struct buffer read_proc(const struct rig *rig, pid_t pid, pid_t tid, const char *name) {
    struct buffer text = {0};
    must(procfs_read(rig->tracking.proc_fd, (uint32_t)pid, (uint32_t)tid, name, &text));
    return text;
}

static void set_up(struct rig *rig, int cpus) {
    int real_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
    make_rings_in_memory(rig, cpus);
    rig->live = new_feed(real_cpus, (uint64_t)(FREQUENCY * cpus / real_cpus));
    rig->dealer.visit = deal;
    rig->dealer.context = rig;
    must(arena_open(&rig->arena));
    rig->reader.writer = arena_writer_for(&rig->arena);
    struct sideband *sideband = sideband_new(&rig->tracking, real_cpus);
    struct tracking_settings settings = {
        .proc_fd = open("/proc", O_PATH),
        .nudge_fd = -1,
        .opener = {.now = now_ns, .poll = sideband_read, .context = sideband}};
    must(tracking_init(&rig->tracking, settings));
    struct history_limits limits = {.age_ns = 900 * NS_PER_SEC, .size_bytes = 512 * MIB};
    struct history *history = NULL;
    must(history_new(-1, limits, wall_offset_ns(), &history));
    history->journal = true;
    struct pipeline_links links = {.arena = &rig->arena,
                                   .tracking = &rig->tracking,
                                   .sources = &rig->no_sources,
                                   .root_fd = open("/", O_PATH)};
    must(pipeline_new(history, links, &rig->pipeline));
    CLEANUP(buffer_release) struct buffer children = read_proc(rig, getpid(), getpid(), "children");
    rig->resolver = (pid_t)strtol((char *)children.data, NULL, 10);
    for (int cpu = 0; cpu < real_cpus; cpu++) {
        must(sideband_open_cpu(sideband, cpu, &error));
        must(feed_open_cpu(rig->live, cpu, &error));
        must(ring_start(&rig->live->cpus[cpu].ring));
    }
    must(pipeline_start(rig->pipeline));
}

static void harvest_for(struct rig *rig, uint64_t duration_ns) {
    struct feed *feed = rig->dealt.feeds[0];
    for (uint64_t end_ns = now_ns() + duration_ns; now_ns() < end_ns;) {
        usleep((useconds_t)(feed_ring_ns(feed) / 5 * 2 / NS_PER_US));
        struct round *round = round_new(&rig->arena, &rig->no_sources);
        must(round ? 0 : -ENOMEM);
        rig->reader.round = round;
        round->feeds = &rig->dealt;
        round->horizon_ns = now_ns();
        for (int cpu = 0; cpu < feed->cpu_limit; cpu++)
            ring_mark(&feed->cpus[cpu].ring);
        for (int cpu = 0; cpu < feed->cpu_limit; cpu++)
            feed_read(feed, cpu, &rig->reader);
        feed_report_losses(feed, round, true);
        pipeline_post_round(rig->pipeline, round);
    }
}

static uint64_t cost_ns(const struct rig *rig, pthread_t dealer) {
    clockid_t dealer_clock, resolver_clock;
    pthread_getcpuclockid(dealer, &dealer_clock);
    clock_getcpuclockid(rig->resolver, &resolver_clock);
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(dealer_clock) + clock_ns(resolver_clock);
}

static uint64_t resident_bytes(const struct rig *rig, pid_t pid, const char *label) {
    CLEANUP(buffer_release) struct buffer text = read_proc(rig, pid, 0, "status");
    return text_number_after((char *)text.data, label) * KIB;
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
    setpriority(PRIO_PROCESS, 0, -20); // As profd does.
    set_up(&rig, cpus);
    must(thread_start(&dealer, "dealer", keep_dealing, &rig));

    harvest_for(&rig, WARM_UP_NS);
    uint64_t start_ns = now_ns();
    uint64_t spent_before_ns = cost_ns(&rig, dealer);
    uint64_t samples_before = pipeline_read_figures(rig.pipeline).history_samples;
    harvest_for(&rig, duration_ns);
    double elapsed_ns = (double)(now_ns() - start_ns);
    double spent_ns = (double)(cost_ns(&rig, dealer) - spent_before_ns);
    struct pipeline_figures figures = pipeline_read_figures(rig.pipeline);
    double samples = (double)(figures.history_samples - samples_before);
    uint64_t ring_bytes = rig.dealt.feeds[0]->ring_bytes * (uint64_t)cpus;
    uint64_t memory_bytes = resident_bytes(&rig, getpid(), "RssAnon:") +
                            resident_bytes(&rig, getpid(), "RssShmem:") +
                            resident_bytes(&rig, rig.resolver, "RssAnon:") - ring_bytes;
    printf("samples: %.0f a second, %ju lost\n", samples * 1e9 / elapsed_ns,
           (uintmax_t)figures.lost_samples);
    printf("CPU: %.1f%% of one core, %.1f us a sample\n", 100 * spent_ns / elapsed_ns,
           spent_ns / 1e3 / samples);
    printf("memory: rings %s, working memory %s, history %.1f B a sample\n",
           units_size(ring_bytes).text, units_size(memory_bytes).text,
           (double)figures.history_bytes / (double)figures.history_samples);
    fflush(stdout);
    _exit(0);
}

#include "daemon/recorder/harvest/harvest.h"

#include "core/process/cpus.h"
#include "daemon/base/log.h"
#include "daemon/recorder/harvest/cpus.h"
#include "daemon/recorder/pipeline/capture.h"
#include "daemon/sources/waits/blocked.h"

#include <sys/epoll.h>

#define RING_BUDGET_BYTES (128 * MIB)
// Bounds what a crash loses, and how long a descriptor outlives its file's last user.
#define LONGEST_INTERVAL_NS (500 * NS_PER_MS)
// An event that the recorder itself causes must not keep it spinning.
#define SHORTEST_INTERVAL_NS NS_PER_MS
// An idle machine is looked at less often, if its rings would last through a busy interval.
#define IDLE_INTERVAL_NS NS_PER_SEC
#define IDLE_RING_NS (1200 * NS_PER_MS)
#define IDLE_RING_DIVISOR 8
#define CPU_CHECK_INTERVAL_NS NS_PER_SEC
// Vital signs are due every second. They are read a little early if that saves a wake-up, and a
// snapshot gets the part of a second that has passed, if it is enough to measure.
#define VITALS_EARLY_NS (950 * NS_PER_MS)
#define VITALS_SHORTEST_NS (250 * NS_PER_MS)

void harvest_free(struct harvest *harvest) {
    if (!harvest)
        return;
    waits_release(&harvest->waits);
    vitals_free(harvest->vitals);
    for (size_t i = 0; i < harvest->source_count; i++)
        source_free(harvest->sources[i]);
    mailbox_release(&harvest->mailbox);
    closep(&harvest->epoll_fd);
    free(harvest->cpus);
    free(harvest);
}

static bool has_ring(const struct source *source) {
    for (int cpu = 0; cpu < source->cpu_limit; cpu++)
        if (source->cpus[cpu].ring.page)
            return true;
    return false;
}

static int open_all(struct harvest *harvest, const struct cpu_list *online, struct error *error) {
    int r = harvest_watch(harvest, harvest->mailbox.fd, error)
                ?: harvest_watch(harvest, harvest->links.nudge_fd, error);
    for (int cpu = 0; cpu < harvest->cpu_limit && (r == 0 || r == -ENODEV); cpu++)
        r = online->has[cpu] ? harvest_open_cpu(harvest, cpu, error) : 0;
    if (r < 0 && r != -ENODEV)
        return r;
    harvest->interval_ns = LONGEST_INTERVAL_NS;
    for (size_t i = 0; i < harvest->source_count; i++) {
        if (!has_ring(harvest->sources[i]))
            return perf_explain_open(-ENOENT, harvest->sources[i]->event.name, error);
        // That leaves more than half of a ring for the thread to be late in.
        harvest->interval_ns =
            MIN(harvest->interval_ns, source_ring_ns(harvest->sources[i]) / 5 * 2);
    }
    return 0;
}

static int add_sources(struct harvest *harvest, const struct recorder_config *config,
                       const struct source_settings *settings, struct error *error) {
    static const struct event switches = {"switches",         STREAM_SWITCHES,
                                          PERF_TYPE_SOFTWARE, .config = {PERF_COUNT_SW_DUMMY},
                                          .period = 1,        .call_graph = CALL_GRAPH_NO};
    int r = 0;
    for (size_t i = 0; i < config->event_count + config->switch_events && r == 0; i++)
        r = source_new(i < config->event_count ? &config->events[i] : &switches, settings,
                       &harvest->sources[harvest->source_count++], error);
    return r;
}

// Last, and allowed to fail, so that waits never cost the other sources their rings.
static void add_waits(struct harvest *harvest, const struct recorder_config *config,
                      const struct source_settings *settings) {
    struct error error;
    struct source *source = waits_open(&harvest->waits, config, *settings);
    if (!source)
        return;
    int r = harvest_watch(harvest, probe_storm_fd(harvest->waits.probe), &error);
    for (int cpu = 0; cpu < harvest->cpu_limit && (r == 0 || r == -ENODEV); cpu++)
        r = harvest->cpus[cpu].is_open ? harvest_open_ring(harvest, source, cpu, &error) : 0;
    if (r == 0 || r == -ENODEV) {
        harvest->sources[harvest->source_count++] = source;
    } else {
        waits_give_up(&harvest->waits, &error);
        source_free(source);
    }
}

int harvest_new(const struct recorder_config *config, struct harvest_links links,
                struct harvest **result, struct error *error) {
    struct cpu_list online;
    int r = cpu_list_read("online", &online);
    if (r < 0)
        return error_set(error, r, "can't list the CPUs in /sys: %s", strerror(-r));
    CLEANUP(harvest_freep) struct harvest *harvest = calloc(1, sizeof *harvest);
    if (!harvest)
        return error_set(error, -ENOMEM, "out of memory");
    harvest->links = links;
    harvest->waits = WAITS_OFF;
    harvest->reader.writer = ROUND_WRITER(links.arena);
    harvest->cpu_limit = sideband_cpu_limit(links.sideband);
    harvest->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    harvest->cpus = calloc((size_t)harvest->cpu_limit, sizeof *harvest->cpus);
    if (mailbox_open(&harvest->mailbox) < 0 || harvest->epoll_fd < 0 || !harvest->cpus)
        return error_set(error, last_error(), "can't set up recording: %m");

    struct source_settings settings = {
        .frequency = config->frequency,
        .stack_bytes = config->stack_bytes,
        .ring_bytes = config->ring_bytes,
        .budget_bytes = RING_BUDGET_BYTES / config->event_count,
        .online_cpus = online.count,
        .cpu_limit = harvest->cpu_limit,
    };
    r = add_sources(harvest, config, &settings, error) ?: open_all(harvest, &online, error);
    if (r < 0)
        return r;
    add_waits(harvest, config, &settings);
    if (!(harvest->vitals = vitals_new(links.proc_fd, now_ns())))
        return error_set(error, -ENOMEM, "out of memory");
    *result = TAKE(harvest);
    return 0;
}

static void read_rings(struct harvest *harvest, struct round *round) {
    harvest->reader.round = round;
    round->horizon_ns = now_ns();
    harvest->is_idle = true;
    for (size_t i = 0; i < harvest->source_count; i++)
        for (int cpu = 0; cpu < harvest->cpu_limit; cpu++)
            if (harvest->sources[i]->cpus[cpu].ring.page)
                ring_mark(&harvest->sources[i]->cpus[cpu].ring);
    for (size_t i = 0; i < harvest->source_count; i++) {
        for (int cpu = 0; cpu < harvest->cpu_limit; cpu++) {
            struct ring *ring = &harvest->sources[i]->cpus[cpu].ring;
            harvest->cpus[cpu].has_written |= ring->head != ring->tail;
            harvest->is_idle &= ring->tail - ring->head <= ring->size / IDLE_RING_DIVISOR &&
                                source_ring_ns(harvest->sources[i]) >= IDLE_RING_NS;
            if (ring->page)
                source_read(harvest->sources[i], cpu, &harvest->reader);
        }
    }
}

static void deliver(struct harvest *harvest, struct round *round, bool with_all_losses) {
    for (size_t i = 0; i < harvest->source_count; i++)
        source_report_losses(harvest->sources[i], round, with_all_losses);
    waits_tend(&harvest->waits, round, sideband_opener(harvest->links.sideband), with_all_losses);
    if (round->horizon_ns - vitals_time_ns(harvest->vitals) >=
        (round->capture ? VITALS_SHORTEST_NS : VITALS_EARLY_NS))
        round->vitals = vitals_read(harvest->vitals, round->horizon_ns);
    round->harvest = harvest;
    harvest->round_ns = round->horizon_ns;
    harvest->links.deliver(harvest->links.context, round);
}

static void make_round(struct harvest *harvest) {
    struct round *round = round_new(harvest->links.arena);
    if (!round)
        return;
    read_rings(harvest, round);
    for (uint32_t i = 0; i < round->samples.count; i++) {
        const struct queued_sample *sample = &round_samples(round)[i];
        harvest->cpus[sample->cpu].alive_ns =
            MAX(harvest->cpus[sample->cpu].alive_ns, sample->time_ns);
    }
    if (harvest->stopping)
        round_finish_block(round, &harvest->reader.writer);
    else if (round->horizon_ns - harvest->checked_ns >= CPU_CHECK_INTERVAL_NS)
        harvest_check_cpus(harvest, round->horizon_ns);
    deliver(harvest, round, harvest->stopping);
}

// Harvests first, so that each ring is paused only for the little that has come since.
static void drain(struct task *task) {
    struct round *round = CONTAINER_OF(task, struct round, task);
    struct harvest *harvest = round->harvest;
    // Before the rings, so that a wait that ends meanwhile is in one of the two.
    round->survey = survey_take(&harvest->waits, sideband_opener(harvest->links.sideband));
    read_rings(harvest, round);
    for (size_t i = 0; i < harvest->source_count; i++) {
        for (int cpu = 0; cpu < harvest->cpu_limit; cpu++) {
            uint64_t pause_ns = 0;
            if (harvest->sources[i]->cpus[cpu].ring.page &&
                source_drain(harvest->sources[i], cpu, &harvest->reader, &pause_ns) < 0) {
                // A ring that may not have resumed is replaced at the next check.
                harvest_close_cpu(harvest, cpu);
            }
            round->capture->pause_ns = MAX(round->capture->pause_ns, pause_ns);
        }
    }
    round->capture->end_ns = now_ns();
    deliver(harvest, round, true);
}

void harvest_drain(struct harvest *harvest, struct round *round) {
    round->harvest = harvest;
    mailbox_post(&harvest->mailbox, &round->task, drain);
}

static void *run(void *argument) {
    struct harvest *harvest = argument;
    for (uint64_t due_ns = now_ns() + harvest->interval_ns; !harvest->stopping;) {
        struct epoll_event events[16];
        int count =
            epoll_wait(harvest->epoll_fd, events, ARRAY_SIZE(events), milliseconds_until(due_ns));
        bool has_mail = false;
        for (int i = 0; i < count; i++)
            has_mail |= events[i].data.fd == harvest->mailbox.fd;
        if (has_mail)
            mailbox_run(&harvest->mailbox);
        if (has_mail && count == 1 && now_ns() < due_ns && !harvest->stopping)
            continue;
        uint64_t since_ns = now_ns() - harvest->round_ns;
        if (since_ns < SHORTEST_INTERVAL_NS)
            usleep((useconds_t)((SHORTEST_INTERVAL_NS - since_ns) / NS_PER_US));
        due_ns = now_ns() + harvest->interval_ns;
        make_round(harvest);
        due_ns += harvest->is_idle ? IDLE_INTERVAL_NS - harvest->interval_ns : 0;
        due_ns = MIN(due_ns, vitals_time_ns(harvest->vitals) + NS_PER_SEC);
        sideband_check_opener(harvest->links.sideband);
    }
    return NULL;
}

int harvest_start(struct harvest *harvest, struct error *error) {
    int r = 0;
    harvest->round_ns = harvest->checked_ns = now_ns();
    for (size_t i = 0; i < harvest->source_count; i++)
        harvest->sources[i]->started_ns = harvest->round_ns;
    for (int cpu = 0; cpu < harvest->cpu_limit && r == 0; cpu++)
        r = harvest_start_cpu(harvest, cpu);
    r = r ?: thread_start(&harvest->thread, "profd-harvest", run, harvest);
    if (r < 0)
        return error_set(error, r, "can't start recording: %s", strerror(-r));
    harvest->running = true;
    return 0;
}

static void stop(struct task *task) {
    CONTAINER_OF(task, struct harvest, task)->stopping = true;
}

void harvest_stop(struct harvest *harvest) {
    if (harvest->running) {
        mailbox_post(&harvest->mailbox, &harvest->task, stop);
        pthread_join(harvest->thread, NULL);
        harvest->running = false;
    }
    for (size_t i = 0; i < harvest->source_count; i++)
        for (int cpu = 0; cpu < harvest->cpu_limit; cpu++)
            ring_release(&harvest->sources[i]->cpus[cpu].ring);
}

#include "daemon/recorder/harvest/harvest.h"

#include "daemon/recorder/harvest/cpus.h"
#include "daemon/recorder/harvest/feed_read.h"

#include <semaphore.h>
#include <sys/epoll.h>

// Bounds what a crash loses, and how long a descriptor outlives its file's last user.
#define LONGEST_INTERVAL_NS (500 * NS_PER_MS)
// An event that the recorder itself causes must not keep it spinning.
#define SHORTEST_INTERVAL_NS NS_PER_MS
// An idle machine is looked at less often, if its rings would last through a busy interval.
#define IDLE_INTERVAL_NS NS_PER_SEC
#define IDLE_RING_NS (1200 * NS_PER_MS)
#define IDLE_RING_DIVISOR 8
#define CPU_CHECK_INTERVAL_NS NS_PER_SEC

struct harvest {
    // Fixed.
    struct harvest_links links;
    struct mailbox mailbox;
    int epoll_fd;

    // The main thread's.
    pthread_t thread;
    bool is_running;
    struct task stop_task;

    // The harvest thread's.
    struct cpus cpus;
    struct feed_reader reader;
    bool is_stopping;
    uint64_t round_ns; // When the last round was made.
    uint64_t due_ns;   // When the next one is.
};

// That leaves more than half of a ring for the thread to be late in.
static uint64_t choose_interval_ns(const struct feed_set *feeds) {
    uint64_t interval_ns = LONGEST_INTERVAL_NS;
    for (size_t i = 0; i < feeds->count; i++)
        interval_ns = MIN(interval_ns, feed_ring_ns(feeds->feeds[i]) / 5 * 2);
    return interval_ns;
}

// Marking all rings first gives them one common moment. Returns whether the machine seems idle.
static bool mark_rings(struct harvest *harvest) {
    const struct feed_set *feeds = harvest->cpus.feeds;
    bool is_idle = true;
    for (size_t i = 0; i < feeds->count; i++) {
        struct feed *feed = feeds->feeds[i];
        is_idle &= feed_ring_ns(feed) >= IDLE_RING_NS;
        for (int cpu = 0; cpu < feed->cpu_limit; cpu++) {
            if (!feed_has_ring(feed, cpu))
                continue;
            struct ring *ring = &feed->cpus[cpu].ring;
            ring_mark(ring);
            harvest->cpus.states[cpu].has_written |= ring->head != ring->tail;
            is_idle &= ring->tail - ring->head <= ring->size / IDLE_RING_DIVISOR;
        }
    }
    return is_idle;
}

static void read_rings(struct harvest *harvest, struct round *round) {
    struct feed_set *feeds = harvest->cpus.feeds;
    harvest->reader.round = round;
    round->feeds = feeds;
    round->horizon_ns = now_ns();
    bool is_idle = mark_rings(harvest);
    round->next_due_ns =
        round->horizon_ns + (is_idle ? IDLE_INTERVAL_NS : choose_interval_ns(feeds));
    for (size_t i = 0; i < feeds->count; i++)
        for (int cpu = 0; cpu < feeds->feeds[i]->cpu_limit; cpu++)
            if (feed_has_ring(feeds->feeds[i], cpu))
                feed_read(feeds->feeds[i], cpu, &harvest->reader);
    for (uint32_t i = 0; i < round->samples.count; i++) {
        const struct queued_sample *sample = &round_samples(round)[i];
        struct cpu_state *state = &harvest->cpus.states[sample->cpu];
        state->alive_ns = MAX(state->alive_ns, sample->time_ns);
    }
}

static void deliver(struct harvest *harvest, struct round *round) {
    const struct source_list *list = harvest->links.sources;
    for (size_t i = 0; i < round->feeds->count; i++)
        feed_report_losses(round->feeds->feeds[i], round, round->wants_all_losses);
    for (size_t i = 0; i < list->count; i++)
        if (list->sources[i]->type->collect)
            list->sources[i]->type->collect(list->sources[i], round);
    harvest->round_ns = round->horizon_ns;
    harvest->due_ns = round->next_due_ns;
    harvest->links.deliver(harvest->links.context, round);
}

static void make_round(struct harvest *harvest) {
    uint64_t since_ns = now_ns() - harvest->round_ns;
    if (since_ns < SHORTEST_INTERVAL_NS)
        usleep((useconds_t)((SHORTEST_INTERVAL_NS - since_ns) / NS_PER_US));
    struct round *round = round_new(harvest->links.arena, harvest->links.sources);
    if (!round) {
        harvest->due_ns = now_ns() + choose_interval_ns(harvest->cpus.feeds);
        return;
    }
    read_rings(harvest, round);
    round->wants_all_losses = harvest->is_stopping;
    if (harvest->is_stopping)
        arena_writer_finish(&harvest->reader.writer, &round->full_blocks);
    else if (round->horizon_ns - harvest->cpus.checked_ns >= CPU_CHECK_INTERVAL_NS)
        cpus_check(&harvest->cpus, round->horizon_ns);
    deliver(harvest, round);
}

static void drain_feed(struct harvest *harvest, struct feed *feed, struct round *round) {
    for (int cpu = 0; cpu < feed->cpu_limit; cpu++) {
        uint64_t pause_ns = 0;
        // A ring that may not have resumed is replaced.
        if (feed_has_ring(feed, cpu) && feed_drain(feed, cpu, &harvest->reader, &pause_ns) < 0)
            cpus_close(&harvest->cpus, cpu);
        round->pause_ns = MAX(round->pause_ns, pause_ns);
    }
}

// Harvests first, so that each ring is paused only for the little that has come since.
static void drain(struct task *task) {
    struct round *round = CONTAINER_OF(task, struct round, task);
    struct harvest *harvest = round->receiver;
    const struct source_list *list = harvest->links.sources;
    round->feeds = harvest->cpus.feeds;
    for (size_t i = 0; i < list->count; i++)
        if (list->sources[i]->type->prepare_capture)
            list->sources[i]->type->prepare_capture(list->sources[i], round);
    read_rings(harvest, round);
    for (size_t i = 0; i < round->feeds->count; i++)
        drain_feed(harvest, round->feeds->feeds[i], round);
    round->drained_ns = now_ns();
    round->wants_all_losses = true;
    deliver(harvest, round);
}

void harvest_drain(struct harvest *harvest, struct round *round) {
    round->receiver = harvest;
    mailbox_post(&harvest->mailbox, &round->task, drain);
}

static void *run(void *argument) {
    struct harvest *harvest = argument;
    while (!harvest->is_stopping) {
        struct epoll_event events[16];
        int count = epoll_wait(harvest->epoll_fd, events, ARRAY_SIZE(events),
                               milliseconds_until(harvest->due_ns));
        bool has_mail = false;
        for (int i = 0; i < count; i++)
            has_mail |= events[i].data.fd == harvest->mailbox.fd;
        if (has_mail)
            mailbox_run(&harvest->mailbox);
        bool has_only_mail = has_mail && count == 1;
        if (!has_only_mail || harvest->is_stopping || now_ns() >= harvest->due_ns)
            make_round(harvest);
        opener_check(harvest->links.tracking->opener);
    }
    return NULL;
}

// It has all the memory that it needs, so that it can't fail half way.
struct feed_switch {
    struct task task;
    struct harvest *harvest;
    struct feed_set *feeds;
    struct round *last_round; // Of the old feeds.
    struct round *first_round;
    struct error *error;
    int status;
    sem_t done;
};

static int switch_feeds(struct feed_switch *request) {
    struct harvest *harvest = request->harvest;
    struct feed_set *old = harvest->cpus.feeds;
    int r = cpus_start_feeds(&harvest->cpus, request->feeds, request->error);
    if (r < 0)
        return r;
    uint64_t time_ns = now_ns();
    for (size_t i = 0; i < request->feeds->count; i++)
        request->feeds->feeds[i]->started_ns = time_ns;
    if (old) {
        for (size_t i = 0; i < old->count; i++)
            old->feeds[i]->stopped_ns = time_ns;
        read_rings(harvest, request->last_round);
        // The new feeds' samples from here on are still to come.
        request->last_round->horizon_ns = time_ns;
        request->last_round->wants_all_losses = true;
        deliver(harvest, TAKE(request->last_round));
    }
    cpus_adopt_feeds(&harvest->cpus, request->feeds);
    read_rings(harvest, request->first_round);
    request->first_round->next_due_ns = time_ns + choose_interval_ns(request->feeds);
    deliver(harvest, TAKE(request->first_round));
    return 0;
}

static void run_switch(struct task *task) {
    struct feed_switch *request = CONTAINER_OF(task, struct feed_switch, task);
    request->status = switch_feeds(request);
    sem_post(&request->done);
}

static int start_with(struct harvest *harvest, struct feed_switch *request) {
    int r = switch_feeds(request);
    if (r < 0)
        return r;
    r = thread_start(&harvest->thread, "profd-harvest", run, harvest);
    if (r < 0)
        return error_set(request->error, r, "can't start recording: %s", strerror(-r));
    harvest->is_running = true;
    return 0;
}

static int ask_thread(struct harvest *harvest, struct feed_switch *request) {
    sem_init(&request->done, 0, 0);
    mailbox_post(&harvest->mailbox, &request->task, run_switch);
    TEMP_FAILURE_RETRY(sem_wait(&request->done));
    sem_destroy(&request->done);
    return request->status;
}

int harvest_switch(struct harvest *harvest, struct feed_set *feeds, struct error *error) {
    const struct harvest_links *links = &harvest->links;
    struct feed_switch request = {.harvest = harvest,
                                  .feeds = feeds,
                                  .last_round = round_new(links->arena, links->sources),
                                  .first_round = round_new(links->arena, links->sources),
                                  .error = error};
    int r;
    if (!request.last_round || !request.first_round)
        r = error_set(error, -ENOMEM, "out of memory");
    else if (harvest->is_running)
        r = ask_thread(harvest, &request);
    else
        r = start_with(harvest, &request);
    round_free(request.last_round);
    round_free(request.first_round);
    return r;
}

static void stop(struct task *task) {
    CONTAINER_OF(task, struct harvest, stop_task)->is_stopping = true;
}

void harvest_free(struct harvest *harvest) {
    if (!harvest)
        return;
    if (harvest->is_running) {
        mailbox_post(&harvest->mailbox, &harvest->stop_task, stop);
        pthread_join(harvest->thread, NULL);
    }
    cpus_release(&harvest->cpus);
    mailbox_release(&harvest->mailbox);
    closep(&harvest->epoll_fd);
    free(harvest);
}

DEFINE_CLEANUP(struct harvest, harvest_free)

static int open_descriptors(struct harvest *harvest) {
    harvest->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int r = mailbox_open(&harvest->mailbox);
    if (r == 0 && harvest->epoll_fd < 0)
        r = last_error();
    if (r == 0)
        r = cpus_watch(harvest->epoll_fd, harvest->mailbox.fd);
    if (r == 0)
        r = cpus_watch(harvest->epoll_fd, harvest->links.nudge_fd);
    return r;
}

int harvest_new(struct harvest_links links, struct harvest **result, struct error *error) {
    CLEANUP(harvest_freep) struct harvest *harvest = calloc(1, sizeof *harvest);
    if (!harvest)
        return error_set(error, -ENOMEM, "out of memory");
    harvest->links = links;
    harvest->reader.writer = arena_writer_for(links.arena);
    int r = open_descriptors(harvest);
    if (r < 0)
        return error_set(error, r, "can't set up recording: %s", strerror(-r));
    r = cpus_init(&harvest->cpus, links.tracking, links.sideband, harvest->epoll_fd, error);
    if (r == 0)
        *result = TAKE(harvest);
    return r;
}

#include "daemon/recorder/harvest/cpus.h"

#include <sys/epoll.h>

// Edge-triggered, since the ring of a CPU that has gone offline reports a hang-up for ever.
int cpus_watch(int epoll_fd, int fd) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = fd};
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 && errno != EEXIST ? last_error() : 0;
}

static int start_ring(struct cpus *cpus, struct feed *feed, int cpu) {
    if (!feed_has_ring(feed, cpu))
        return 0;
    bool wakes_reader = feed_ring_ns(feed) == UINT64_MAX;
    int r = wakes_reader ? cpus_watch(cpus->epoll_fd, feed->cpus[cpu].ring.fd) : 0;
    return r < 0 ? r : feed_start_cpu(feed, cpu, now_ns());
}

static void connect_ring(struct feed *feed, int cpu) {
    if (feed_is_recording(feed, cpu) && feed->source->type->connect)
        feed->source->type->connect(feed->source, feed, cpu);
}

static void close_cpu(void *context, int cpu) {
    struct cpus *cpus = context;
    for (size_t i = 0; cpus->feeds && i < cpus->feeds->count; i++)
        feed_close_cpu(cpus->feeds->feeds[i], cpu, cpus->states[cpu].alive_ns);
    sideband_close_cpu(cpus->sideband, cpu);
}

// If the first feed fails, the CPU is tried again later. Any other goes without that CPU.
static int open_cpu(void *context, int cpu, struct error *error) {
    struct cpus *cpus = context;
    int r = sideband_open_cpu(cpus->sideband, cpu, error);
    if (r < 0)
        return r;
    cpus->states[cpu] = (struct cpu_state){.alive_ns = now_ns()};
    if (!cpus->feeds)
        return 0;
    changes_note_gap(cpus->tracking->changes, cpus->checked_ns, now_ns());
    for (size_t i = 0; i < cpus->feeds->count; i++) {
        struct feed *feed = cpus->feeds->feeds[i];
        r = feed_open_cpu(feed, cpu, error);
        if (r == 0)
            r = start_ring(cpus, feed, cpu);
        if (r < 0 && i == 0) {
            close_cpu(cpus, cpu);
            return r;
        }
        if (r < 0)
            feed_close_cpu(feed, cpu, 0);
        connect_ring(feed, cpu);
    }
    return 0;
}

// A clock that has gone on writing proves life, unless it died just now, which the next check
// shows.
static bool is_alive(void *context, int cpu) {
    struct cpus *cpus = context;
    bool has_written = cpus->states[cpu].has_written;
    cpus->states[cpu].has_written = false;
    return has_written || sideband_is_alive(cpus->sideband, cpu);
}

int cpus_init(struct cpus *cpus, struct tracking *tracking, struct sideband *sideband, int epoll_fd,
              struct error *error) {
    static const struct hotplug_operations operations = {
        .open = open_cpu, .is_alive = is_alive, .close = close_cpu};
    *cpus = (struct cpus){
        .epoll_fd = epoll_fd, .tracking = tracking, .sideband = sideband, .checked_ns = now_ns()};
    int r = hotplug_init(&cpus->hotplug, &operations, cpus, error);
    if (r < 0)
        return r;
    cpus->states = calloc((size_t)cpus->hotplug.cpu_limit, sizeof *cpus->states);
    if (!cpus->states)
        return error_set(error, -ENOMEM, "out of memory");
    return hotplug_check(&cpus->hotplug, error);
}

void cpus_release(struct cpus *cpus) {
    hotplug_release(&cpus->hotplug);
    free(TAKE(cpus->states));
}

int cpus_start_feeds(struct cpus *cpus, struct feed_set *feeds, struct error *error) {
    int cpu_limit = cpus->hotplug.cpu_limit;
    for (size_t i = 0; i < feeds->count; i++) {
        struct feed *feed = feeds->feeds[i];
        int r = feed->wake_fd < 0 ? 0 : cpus_watch(cpus->epoll_fd, feed->wake_fd);
        for (int cpu = 0; cpu < cpu_limit && r == 0; cpu++)
            r = cpus->hotplug.is_open[cpu] ? start_ring(cpus, feed, cpu) : 0;
        if (r < 0)
            return error_set(error, r, "can't start recording '%s': %s", feed->event.name,
                             strerror(-r));
    }
    // Only now, since this takes a source's records away from its old rings.
    for (size_t i = 0; i < feeds->count; i++)
        for (int cpu = 0; cpu < cpu_limit; cpu++)
            connect_ring(feeds->feeds[i], cpu);
    return 0;
}

void cpus_adopt_feeds(struct cpus *cpus, struct feed_set *feeds) {
    cpus->feeds = feeds;
    for (int cpu = 0; cpu < cpus->hotplug.cpu_limit; cpu++) {
        // It came or went while the set was being made.
        if (cpus->hotplug.is_open[cpu] && !feeds->online.has[cpu])
            cpus_close(cpus, cpu);
        for (size_t i = 0; i < feeds->count && !cpus->hotplug.is_open[cpu]; i++)
            feed_close_cpu(feeds->feeds[i], cpu, 0);
    }
}

void cpus_close(struct cpus *cpus, int cpu) {
    hotplug_close(&cpus->hotplug, cpu);
}

void cpus_check(struct cpus *cpus, uint64_t time_ns) {
    struct error error;
    (void)hotplug_check(&cpus->hotplug, &error);
    cpus->checked_ns = time_ns;
}

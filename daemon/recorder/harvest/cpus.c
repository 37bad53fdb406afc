#include "daemon/recorder/harvest/cpus.h"

#include "core/process/cpus.h"

#include <sys/epoll.h>

void harvest_close_cpu(struct harvest *harvest, int cpu) {
    for (size_t i = 0; i < harvest->source_count; i++)
        source_close_cpu(harvest->sources[i], cpu);
    harvest->cpus[cpu].is_open = false;
}

// Edge-triggered, since the ring of a CPU that has gone offline reports a hang-up for ever.
int harvest_watch(struct harvest *harvest, int fd, struct error *error) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = fd};
    if (epoll_ctl(harvest->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
        return error_set(error, last_error(), "can't watch a ring: %m");
    return 0;
}

int harvest_open_ring(struct harvest *harvest, struct source *source, int cpu,
                      struct error *error) {
    int r = source_open_cpu(source, cpu, error);
    if (r == 0 && source_ring_ns(source) == UINT64_MAX)
        r = harvest_watch(harvest, source->cpus[cpu].ring.fd, error);
    if (r == 0 && source == harvest->waits.source)
        r = waits_connect(&harvest->waits, cpu, error);
    if (r < 0)
        source_close_cpu(source, cpu);
    return r;
}

int harvest_open_cpu(struct harvest *harvest, int cpu, struct error *error) {
    int r = sideband_open_cpu(harvest->links.sideband, cpu, error);
    for (size_t i = 0; i < harvest->source_count && r == 0; i++) {
        struct source *source = harvest->sources[i];
        r = harvest_open_ring(harvest, source, cpu, error);
        // On a hybrid processor, a PMU serves only some of the CPUs.
        if ((r == -ENOENT && source->event.type != PERF_TYPE_SOFTWARE) ||
            source == harvest->waits.source)
            r = 0;
    }
    harvest->cpus[cpu] = (struct harvest_cpu){.is_open = true, .alive_ns = now_ns()};
    if (r < 0)
        harvest_close_cpu(harvest, cpu);
    return r;
}

int harvest_start_cpu(struct harvest *harvest, int cpu) {
    int r = 0;
    for (size_t i = 0; i < harvest->source_count && r == 0; i++) {
        struct source_cpu *state = &harvest->sources[i]->cpus[cpu];
        state->read_ns = now_ns();
        r = state->ring.page ? ring_start(&state->ring) : 0;
    }
    return r;
}

// Events die silently with their CPU, and stay dead when it is back. A clock that has gone on
// writing proves life, unless it died just now, which the next check will show.
void harvest_check_cpus(struct harvest *harvest, uint64_t time_ns) {
    struct cpu_list online = {.count = 0};
    struct error error;
    for (int cpu = 0; cpu < harvest->cpu_limit; cpu++) {
        struct harvest_cpu *state = &harvest->cpus[cpu];
        if (state->is_open && !state->has_written &&
            !sideband_is_alive(harvest->links.sideband, cpu)) {
            harvest_close_cpu(harvest, cpu);
            sideband_close_cpu(harvest->links.sideband, cpu);
            for (size_t i = 0; i < harvest->source_count; i++)
                if (harvest->sources[i]->cpus[cpu].offline_ns > 1)
                    harvest->sources[i]->cpus[cpu].offline_ns = state->alive_ns;
        }
        state->has_written = false;
        if (state->is_open || (online.count == 0 && cpu_list_read("online", &online) < 0) ||
            !online.has[cpu])
            continue;
        if (harvest_open_cpu(harvest, cpu, &error) == 0 && harvest_start_cpu(harvest, cpu) < 0)
            harvest_close_cpu(harvest, cpu);
        if (state->is_open)
            sideband_report_gap(harvest->links.sideband, harvest->checked_ns);
    }
    harvest->checked_ns = time_ns;
}

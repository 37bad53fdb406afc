#include "daemon/recorder/harvest/feed_set.h"

#define RING_BUDGET_BYTES (128 * MIB)

int feed_set_new(const struct recorder_config *config, int cpu_limit, struct feed_set **result,
                 struct error *error) {
    CLEANUP(feed_set_freep) struct feed_set *set = calloc(1, sizeof *set);
    if (!set)
        return error_set(error, -ENOMEM, "out of memory");
    int r = cpu_list_read("online", &set->online);
    if (r < 0)
        return error_set(error, r, "can't list the CPUs in /sys: %s", strerror(-r));
    set->settings = (struct feed_settings){
        .frequency = config->frequency,
        .stack_bytes = config->stack_bytes,
        .ring_bytes = config->ring_bytes,
        .budget_bytes = RING_BUDGET_BYTES / config->event_count,
        .online_cpus = set->online.count,
        .cpu_limit = cpu_limit,
    };
    *result = TAKE(set);
    return 0;
}

void feed_set_free(struct feed_set *set) {
    if (!set)
        return;
    for (size_t i = 0; i < set->count; i++)
        feed_free(set->feeds[i]);
    free(set);
}

static int open_rings(struct feed_set *set, struct feed *feed, struct error *error) {
    bool has_ring = false;
    for (int cpu = 0; cpu < feed->cpu_limit; cpu++) {
        int r = set->online.has[cpu] ? feed_open_cpu(feed, cpu, error) : 0;
        if (r == -ENODEV)
            set->online.has[cpu] = false;
        else if (r < 0)
            return r;
        has_ring |= feed_has_ring(feed, cpu);
    }
    return has_ring ? 0 : perf_explain_open(-ENOENT, feed->event.name, error);
}

int feed_set_add(struct feed_set *set, struct source *source, const struct event *event,
                 const struct feed_settings *settings, struct feed **result, struct error *error) {
    CLEANUP(feed_freep) struct feed *feed = NULL;
    int r = feed_new(event, settings, &feed, error);
    if (r == 0)
        r = open_rings(set, feed, error);
    if (r != 0)
        return r;
    feed->source = source;
    feed->number = (uint8_t)set->count;
    if (result)
        *result = feed;
    set->feeds[set->count++] = TAKE(feed);
    return 0;
}

struct feed *feed_set_find(const struct feed_set *set, const struct source *source) {
    for (size_t i = 0; i < set->count; i++)
        if (set->feeds[i]->source == source)
            return set->feeds[i];
    return NULL;
}

#include "daemon/sources/events/events.h"

#include "daemon/recorder/harvest/feed_set.h"

static int add_feeds(struct source *source, const struct recorder_config *config,
                     struct feed_set *feeds, struct error *error) {
    static const struct event switches = {.name = "switches",
                                          .kind = STREAM_SWITCHES,
                                          .type = PERF_TYPE_SOFTWARE,
                                          .config = {PERF_COUNT_SW_DUMMY},
                                          .period = 1,
                                          .call_graph = CALL_GRAPH_NO};
    int r = 0;
    for (size_t i = 0; i < config->event_count && r == 0; i++)
        r = feed_set_add(feeds, source, &config->events[i], &feeds->settings, NULL, error);
    if (r == 0 && config->switch_events)
        r = feed_set_add(feeds, source, &switches, &feeds->settings, NULL, error);
    return r;
}

const struct source_type source_events = {.size = sizeof(struct source), .add_feeds = add_feeds};

// The feeds of one configuration. The main thread builds the set and opens its rings, harvest
// records it until a reload, and the pipeline frees it after its last round. The list is fixed from
// when harvest gets it.
#pragma once

#include "core/process/cpus.h"
#include "daemon/recorder/harvest/feed.h"

#define FEED_SET_MAX (CONFIG_MAX_EVENTS + SOURCES_MAX)

struct feed_set {
    struct task task;
    struct feed_settings settings; // What the configuration says. A source may start from these.
    struct cpu_list online;        // When the set was made.
    struct feed *feeds[FEED_SET_MAX];
    size_t count;
};

int feed_set_new(const struct recorder_config *config, int cpu_limit, struct feed_set **set,
                 struct error *error);
void feed_set_free(struct feed_set *set);
DEFINE_CLEANUP(struct feed_set, feed_set_free)

// Makes a feed, and opens its rings. After an error the set is as it was. FEED may be NULL.
int feed_set_add(struct feed_set *set, struct source *source, const struct event *event,
                 const struct feed_settings *settings, struct feed **feed, struct error *error);

// The source's first feed, or NULL.
struct feed *feed_set_find(const struct feed_set *set, const struct source *source);

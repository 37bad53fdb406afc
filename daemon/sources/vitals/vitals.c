#include "daemon/sources/vitals/vitals.h"

#include "daemon/recorder/harvest/round.h"
#include "daemon/recorder/tracking/tracking.h"
#include "daemon/sources/vitals/signs.h"

// They are read a little early if that saves a wake-up, and a snapshot gets the part of a second
// that has passed, if it is enough to measure.
#define EARLY_NS (950 * NS_PER_MS)
#define SHORTEST_NS (250 * NS_PER_MS)

struct vitals_source {
    struct source source;
    struct vitals *vitals; // Harvest's.
};

static struct vitals_source *of(struct source *source) {
    return CONTAINER_OF(source, struct vitals_source, source);
}

static int open_vitals(struct source *source, struct error *error) {
    of(source)->vitals = vitals_new(source->tracking->proc_fd, now_ns());
    return of(source)->vitals ? 0 : error_set(error, -ENOMEM, "out of memory");
}

static void close_vitals(struct source *source) {
    vitals_free(of(source)->vitals);
}

static void collect(struct source *source, struct round *round) {
    struct vitals *vitals = of(source)->vitals;
    uint64_t shortest_ns = round->capture ? SHORTEST_NS : EARLY_NS;
    if (round->horizon_ns >= vitals_time_ns(vitals) + shortest_ns) {
        struct vitals_reading *reading = malloc(sizeof *reading);
        if (!reading)
            return;
        *reading = vitals_read(vitals, round->horizon_ns);
        round->parts[source->index] = reading;
    }
    round->next_due_ns = MIN(round->next_due_ns, vitals_time_ns(vitals) + NS_PER_SEC);
}

static void store(struct source *source, const struct source_store *to, const struct round *round) {
    const struct vitals_reading *reading = round->parts[source->index];
    if (reading)
        vitals_store(reading, to->history);
}

const struct source_type source_vitals = {.size = sizeof(struct vitals_source),
                                          .open = open_vitals,
                                          .close = close_vitals,
                                          .collect = collect,
                                          .store = store,
                                          .free_part = free};

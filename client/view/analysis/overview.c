#include "client/view/analysis/overview.h"

// Up to this many samples on a host, every bin of every feature is kept.
#define SAMPLES_KEPT_WHOLE 400000
#define LEAST_HOST_DIFFERENCE_CPUS 0.02
#define LEAST_HOST_DIFFERENCE_SAMPLES 30

struct reading {
    struct overview *overview;
    struct query *query;
    uint32_t host;
    struct chunk_stream stream;
};

// The time without samples that losses account for, averaged over the host's CPUs. Left in, it
// would make all the rest look like a burst.
static uint64_t lost_ns(const struct reading *reading) {
    const struct overview *overview = reading->overview;
    uint32_t cpus = MAX(archive_host(&reading->query->archive, reading->host)->cpus, 1);
    double sum = 0;
    EACH_ROW (struct note, note, &overview->notes.rows) {
        if (note->host != reading->host || note->kind != NOTE_LOSS)
            continue;
        const char *key = notes_string(&overview->notes, note->key);
        double ns = (double)span_ns(span_intersect(note->span, overview->activity.window)) *
                    (note->cpu_plus_one ? 1 : cpus);
        if (note->value > 0 && reading->stream.kind == STREAM_CPU)
            ns = MIN(ns, (double)note->value * (double)reading->stream.period);
        sum += !*key || streq(key, reading->stream.name) ? ns / cpus : 0;
    }
    return (uint64_t)MIN(sum, (double)TIME_MAX_NS);
}

static uint64_t sample_ns(const struct reading *reading) {
    return reading->stream.kind == STREAM_CPU ? reading->stream.period : 0;
}

static void end_host(const struct reading *reading) {
    struct activity *activity = &reading->overview->activity;
    uint64_t covered_ns =
        archive_covered_ns(&reading->query->archive, reading->host, activity->window);
    if (!activity->untimed)
        findings_add_changes(&reading->overview->changes, activity, reading->host,
                             covered_ns - MIN(lost_ns(reading), covered_ns), sample_ns(reading));
    activity_end_host(activity, reading->host, covered_ns);
}

static void start_host(struct reading *reading, const struct slice *slice) {
    reading->host = slice->source->host;
    reading->stream = slice->chunk->stream;
    // However large the file, a bin in which something kept half a CPU busy is kept.
    uint64_t half_cpu = sample_ns(reading) ? BURST_BIN_NS / 2 / sample_ns(reading) + 1 : UINT16_MAX;
    uint64_t samples = archive_host(&reading->query->archive, reading->host)->samples;
    reading->overview->activity.least_in_cell =
        (uint32_t)MIN(1 + samples / SAMPLES_KEPT_WHOLE, half_cpu);
}

static void compare_hosts(struct overview *overview, const struct archive *archive,
                          const struct filter *filter, bool is_cpu) {
    const struct activity *activity = &overview->activity;
    uint32_t mask = 0;
    double all_ns = 0;
    for (uint32_t host = 0; host < archive->hosts.count; host++) {
        uint64_t covered_ns = archive_covered_ns(archive, host, activity->window);
        if (covered_ns == 0 ||
            !filter_has_name(filter, FILTER_HOST, archive_host_name(archive, host)))
            continue;
        overview->hosts++;
        overview->cpu_ns += (double)covered_ns * archive_host(archive, host)->cpus;
        all_ns += (double)covered_ns;
        mask ^= host;
    }
    double each = ratio(activity->all.usage.weight, activity->all.usage.samples);
    double least_rate = ratio(LEAST_HOST_DIFFERENCE_SAMPLES * each * overview->hosts, all_ns);
    findings_add_odd_hosts(&overview->odd_hosts, activity, overview->hosts, mask,
                           MAX(least_rate, is_cpu ? LEAST_HOST_DIFFERENCE_CPUS : 0));
}

static void pick_functions(struct overview *overview) {
    const struct feature **top = overview->functions;
    EACH_ROW (struct feature, feature, &overview->activity.features) {
        if (feature->self == 0)
            continue;
        uint32_t at = overview->function_count;
        overview->function_count += at < OVERVIEW_TOP;
        for (; at > 0 && top[at - 1]->self < feature->self; at--)
            if (at < OVERVIEW_TOP)
                top[at] = top[at - 1];
        if (at < OVERVIEW_TOP)
            top[at] = feature;
    }
}

// Two of a cause show both sides of a deadlock, and leave room for other causes.
static void pick_stalls(struct overview *overview) {
    EACH_ROW (struct wait_group, group, &overview->waits.groups) {
        uint32_t alike = 0;
        for (uint32_t i = 0; i < overview->stall_count; i++)
            alike += streq(wait_cause(&overview->stalls[i]->longest), wait_cause(&group->longest));
        if (group->rank == WAIT_RANK_STALL && alike < 2 && overview->stall_count < OVERVIEW_STALLS)
            overview->stalls[overview->stall_count++] = group;
    }
}

static int compare_usages(const void *left, const void *right) {
    const struct usage *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(a->name, b->name);
}

void overview_read(struct overview *overview, struct query *query, const struct filter *filter,
                   uint32_t columns) {
    *overview = (struct overview){
        .activity = activity_make(query_window(query, filter), columns),
        .quality = quality_make(),
        .notes = notes_read(query, filter, NOTES_OF_EVENTS, ALL_HOSTS),
        .waits = waits_read(query, filter, false),
        .vital_jumps = vitals_find_jumps(query, filter),
    };
    struct activity *activity = &overview->activity;
    struct reading reading = {overview, query, ALL_HOSTS};
    EACH_SLICE (slice, query, filter) {
        if (slice->source->host != reading.host && reading.host != ALL_HOSTS)
            end_host(&reading);
        if (slice->source->host != reading.host)
            start_host(&reading, slice);
        quality_add(&overview->quality, slice);
        activity_add(activity, slice);
    }
    if (reading.host != ALL_HOSTS)
        end_host(&reading);
    compare_hosts(overview, &query->archive, filter, sample_ns(&reading) > 0);
    findings_explain(&overview->changes, activity, query, filter);
    findings_explain(&overview->odd_hosts, activity, query, filter);
    quality_finish(&overview->quality);
    pick_functions(overview);
    pick_stalls(overview);
    table_sort(&activity->processes, compare_usages);
    table_sort(&activity->units, compare_usages);
}

void overview_release(struct overview *overview) {
    activity_release(&overview->activity);
    quality_release(&overview->quality);
    notes_release(&overview->notes);
    waits_release(&overview->waits);
    table_release(&overview->vital_jumps);
}

#include "client/view/analysis/overview.h"

// Up to this many samples on a host, every bin of every feature is kept.
#define SAMPLES_KEPT_WHOLE 400000
#define LEAST_HOST_DIFFERENCE_CPUS 0.02
#define LEAST_HOST_DIFFERENCE_SAMPLES 30

struct reading {
    struct overview *overview;
    struct query *query;
    const struct filter *filter;
    uint32_t next_host; // The first that has not been ended.
    bool has_samples;   // Whether that host has had any.
    bool is_cpu;
    // Of the hosts whose rates are compared:
    uint32_t compared_hosts;
    uint32_t compared_mask; // The XOR of their numbers.
    double compared_ns;
};

// What a sample of the timelines is worth, or 0 if that is no time.
static uint64_t sample_ns(const struct reading *reading) {
    return reading->is_cpu ? reading->overview->activity.longest_period : 0;
}

static uint64_t longest_period(const struct reading *reading) {
    uint64_t longest = 0;
    EACH_ROW (struct source, source, &reading->query->archive.sources) {
        if (source->host != reading->next_host)
            continue;
        EACH_ROW (struct chunk_extent, extent, &source->extents.of_chunks) {
            struct chunk_stream stream;
            if (reading->filter->kinds & KIND(extent->smallest.stream_kind) &&
                span_touches(reading->filter->span, extent->span.start_ns,
                             extent->span.end_ns - 1) &&
                query_stream_of(reading->query, source, extent, &stream) &&
                filter_has_stream_of(reading->filter, source, &stream))
                longest = MAX(longest, stream.period);
        }
    }
    return longest;
}

static void start_host(struct reading *reading, const struct slice *slice) {
    struct activity *activity = &reading->overview->activity;
    reading->has_samples = true;
    reading->is_cpu = slice->chunk->stream.kind == STREAM_CPU;
    activity->longest_period = longest_period(reading);
    // However large the file, a bin in which something kept half a CPU busy is kept.
    uint64_t half_cpu = sample_ns(reading) ? BURST_BIN_NS / 2 / sample_ns(reading) + 1 : UINT16_MAX;
    uint64_t samples = archive_host(&reading->query->archive, reading->next_host)->samples;
    activity->least_in_cell = (uint32_t)MIN(1 + samples / SAMPLES_KEPT_WHOLE, half_cpu);
}

// Returns the time that the host's rates are of, or 0 if they can't be compared with other hosts'.
static uint64_t add_recorded_time(struct reading *reading, const struct stretches *stretches) {
    struct overview *overview = reading->overview;
    struct span window = overview->activity.window;
    CLEANUP(coverage_release) struct coverage coverage = coverage_of(stretches, ALL_CPU_BITS);
    uint64_t recorded_ns = coverage_ns(&coverage, window);
    coverage_add(&overview->coverage, stretches, ALL_CPU_BITS);
    overview->hosts += recorded_ns > 0;
    bool knows_cpus = archive_host(&reading->query->archive, reading->next_host)->cpus > 0;
    bool is_even = true;
    EACH_ROW (uint32_t, cpu, &stretches->cpus) {
        double cpu_ns = stretches_cpu_ns(stretches, *cpu, window);
        overview->cpu_ns += knows_cpus ? cpu_ns : 0;
        is_even &= cpu_ns >= FINDINGS_LEAST_SHARE * (double)recorded_ns;
    }
    // Whatever ran on a CPU that lacks much of its record would seem to have run less.
    overview->uneven_hosts += !is_even;
    if (recorded_ns == 0 || !is_even)
        return 0;
    reading->compared_hosts++;
    reading->compared_mask ^= reading->next_host;
    reading->compared_ns += (double)recorded_ns;
    return recorded_ns;
}

// Hosts without samples are ended too: they were idle, if they were recorded.
static void end_hosts_before(struct reading *reading, uint32_t end) {
    struct activity *activity = &reading->overview->activity;
    for (; reading->next_host < end; reading->next_host++) {
        uint32_t host = reading->next_host;
        if (!filter_has_name(reading->filter, FILTER_HOST,
                             archive_host_name(&reading->query->archive, host)))
            continue;
        CLEANUP(stretches_release)
        struct stretches stretches = stretches_read(reading->query, reading->filter, host);
        if (reading->has_samples && !activity->untimed)
            findings_add_changes(&reading->overview->changes, activity, host, &stretches,
                                 sample_ns(reading));
        activity_end_host(activity, host, add_recorded_time(reading, &stretches));
        reading->has_samples = false;
    }
}

static void compare_hosts(const struct reading *reading) {
    const struct activity *activity = &reading->overview->activity;
    double each = ratio(activity->all.usage.weight, activity->all.usage.samples);
    double least_rate =
        ratio(LEAST_HOST_DIFFERENCE_SAMPLES * each * reading->compared_hosts, reading->compared_ns);
    findings_add_odd_hosts(&reading->overview->odd_hosts, activity, reading->compared_hosts,
                           reading->compared_mask,
                           MAX(least_rate, reading->is_cpu ? LEAST_HOST_DIFFERENCE_CPUS : 0));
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
        .coverage = coverage_make(),
        .quality = quality_make(),
        .notes = notes_read(query, filter, NOTES_OF_EVENTS, ALL_HOSTS),
        .waits = waits_read(query, filter, false),
        .vital_jumps = vitals_find_jumps(query, filter),
    };
    struct activity *activity = &overview->activity;
    struct reading reading = {.overview = overview, .query = query, .filter = filter};
    EACH_SLICE (slice, query, filter) {
        end_hosts_before(&reading, slice->source->host);
        if (!reading.has_samples)
            start_host(&reading, slice);
        quality_add(&overview->quality, slice);
        activity_add(activity, slice);
    }
    end_hosts_before(&reading, query->archive.hosts.count);
    coverage_finish(&overview->coverage);
    compare_hosts(&reading);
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
    coverage_release(&overview->coverage);
    quality_release(&overview->quality);
    notes_release(&overview->notes);
    waits_release(&overview->waits);
    table_release(&overview->vital_jumps);
}

#include "client/view/analysis/activity.h"

// A feature's counts within one process of one slice. This is all that the inner loop touches.
struct counter {
    struct cell cell;
    uint32_t samples;
    uint32_t feature;
    uint64_t total;
    uint64_t self;
    uint64_t cpu_bits;
};

// One sample, as it is counted.
struct hit {
    uint64_t weight;
    uint64_t cpu_bit;
    uint32_t bin;
    uint32_t samples; // 1, or 0 if it is thinned out of the timelines.
};

struct activity activity_make(struct span window, uint32_t columns) {
    return (struct activity){
        .window = window,
        .columns = MIN(columns, TIMELINE_MAX_COLUMNS),
        .least_in_cell = 1,
        .catalog = catalog_make(DETAIL_FUNCTION),
        .features = TABLE_KEYED(struct feature, self),
        .active = TABLE_OF(uint32_t),
        .processes = TABLE_KEYED(struct process_usage, usage.weight),
        .units = TABLE_KEYED(struct usage, weight),
        .paths = paths_make(),
        .counters = TABLE_OF(struct counter),
        .touched = TABLE_OF(uint32_t),
    };
}

void activity_release(struct activity *activity) {
    EACH_ROW (struct feature, feature, &activity->features)
        free(feature->cells);
    catalog_release(&activity->catalog);
    paths_release(&activity->paths);
    struct table *tables[] = {&activity->features, &activity->active,   &activity->processes,
                              &activity->units,    &activity->counters, &activity->touched};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        table_release(tables[i]);
}

static void keep_cell(struct activity *activity, const struct counter *counter) {
    struct feature *feature = activity_feature(activity, counter->feature);
    must(ARRAY_RESERVE(feature->cells, feature->cell_capacity, (size_t)feature->cell_count + 1));
    feature->cells[feature->cell_count++] = counter->cell;
}

static void start_counter(struct activity *activity, struct counter *counter, uint32_t process,
                          uint32_t frame) {
    uint32_t number = (uint32_t)(counter - (struct counter *)activity->counters.rows);
    counter->feature = must(table_intern(&activity->features, &(struct feature){process, frame}));
    must(table_append(&activity->touched, &number));
}

static inline void count(struct activity *activity, struct counter *counter, uint32_t process,
                         uint32_t frame, struct hit hit) {
    if (counter->cpu_bits == 0)
        start_counter(activity, counter, process, frame);
    counter->cpu_bits |= hit.cpu_bit;
    counter->samples += hit.samples;
    counter->total += hit.weight;
    // Whether the bin is new is a toss-up, so only the rare case gets a branch.
    uint32_t before = counter->cell.samples, same = -(uint32_t)(counter->cell.bin == hit.bin);
    if ((before & ~same) >= activity->least_in_cell)
        keep_cell(activity, counter);
    counter->cell = (struct cell){.bin = hit.bin, .samples = (before & same) + hit.samples};
}

static void flush_counters(struct activity *activity) {
    EACH_ROW (uint32_t, number, &activity->touched) {
        struct counter *counter = table_row(&activity->counters, *number);
        struct feature *feature = activity_feature(activity, counter->feature);
        if (counter->cell.samples >= activity->least_in_cell)
            keep_cell(activity, counter);
        if (feature->host_cpu_bits == 0)
            must(table_append(&activity->active, &counter->feature));
        feature->self += counter->self;
        feature->total += counter->total;
        feature->host_total += counter->total;
        feature->host_samples += counter->samples;
        feature->host_cpu_bits |= counter->cpu_bits;
        *counter = (struct counter){0};
    }
    table_clear(&activity->touched);
}

// Adds the samples numbered ORDER[0] to ORDER[SIZE - 1], which have one process name.
static void add_process(struct activity *activity, const struct slice *slice, uint32_t name,
                        const uint32_t *order, uint32_t size) {
    uint32_t process = catalog_add_string(&activity->catalog, slice, name);
    struct process_usage *usage =
        table_upsert(&activity->processes, &(struct process_usage){{process}});
    struct counter *counters = activity->counters.rows;
    struct counter *whole = &counters[activity->counters.count - 1];
    uint64_t period = slice->chunk->stream.period;
    double kept_share = period > 0 && period < activity->longest_period
                            ? ratio(period, activity->longest_period)
                            : 1;
    for (uint32_t i = 0; i < size; i++) {
        const struct chunk_sample *sample =
            paths_sample(&activity->paths, slice, order + i, size - i);
        uint64_t weight = slice_weight(slice, sample);
        int64_t since_ns = MAX((int64_t)sample->time_ns - activity->window.start_ns, 0);
        struct hit hit = {.weight = weight,
                          .cpu_bit = CPU_BIT(sample->cpu),
                          .bin = (uint32_t)MIN(since_ns / BURST_BIN_NS, INT32_MAX),
                          .samples = kept_share == 1 || erand48(activity->random) < kept_share};
        uint32_t column = activity_column(activity, (int64_t)sample->time_ns);
        usage->timeline[column] += weight;
        activity->all.timeline[column] += weight;
        count(activity, whole, process, WHOLE_PROCESS, hit);
        EACH_LINK (link, &activity->paths, sample->stack)
            count(activity, &counters[link->frame], process, link->frame, hit);
        if (sample->stack != 0)
            counters[paths_leaf(&activity->paths, sample->stack)].self += weight;
    }
    usage->usage.weight += whole->total;
    usage->usage.samples += size;
    activity->all.usage.weight += whole->total;
    activity->all.usage.samples += size;
    flush_counters(activity);
}

static void add_units(struct activity *activity, const struct slice *slice) {
    uint32_t threads = chunk_count(slice->chunk, CHUNK_THREADS);
    CLEANUP(freep) struct usage *sums = NEW_ARRAY(struct usage, threads);
    EACH_SAMPLE (sample, slice) {
        sums[sample->thread].weight += slice_weight(slice, sample);
        sums[sample->thread].samples++;
    }
    for (uint32_t i = 0; i < threads; i++) {
        uint32_t name = slice_thread(slice, i)->unit;
        if (name == 0 || sums[i].samples == 0)
            continue;
        struct usage key = {catalog_add_string(&activity->catalog, slice, name)};
        struct usage *unit = table_upsert(&activity->units, &key);
        unit->weight += sums[i].weight;
        unit->samples += sums[i].samples;
    }
}

void activity_add(struct activity *activity, const struct slice *slice) {
    uint32_t size = chunk_count(slice->chunk, CHUNK_SAMPLES);
    CLEANUP(freep) uint32_t *names = NEW_ARRAY(uint32_t, size);
    for (uint32_t i = 0; i < size; i++)
        names[i] = thread_process(slice_thread(slice, chunk_samples(slice->chunk)[i].thread));
    const uint32_t *order = paths_group(&activity->paths, names, size, slice->chunk->strings.count);
    paths_build(&activity->paths, &activity->catalog, slice);
    // One for each frame, and a last one for the whole process.
    table_reach(&activity->counters, activity->catalog.frames.count);
    for (uint32_t first = 0, end = 0; first < size; first = end) {
        while (end < size && names[order[end]] == names[order[first]])
            end++;
        add_process(activity, slice, names[order[first]], order + first, end - first);
    }
    add_units(activity, slice);
    activity->untimed |= slice->chunk->stream.untimed;
}

static int compare_cells(const void *left, const void *right) {
    return COMPARE(((const struct cell *)left)->bin, ((const struct cell *)right)->bin);
}

struct series activity_series(struct feature *feature) {
    // They are in order unless the host has several streams, or its clock was set back.
    for (uint32_t i = 1; i < feature->cell_count; i++)
        if (feature->cells[i].bin < feature->cells[i - 1].bin)
            qsort(feature->cells, feature->cell_count, sizeof *feature->cells, compare_cells);
    return (struct series){feature->cells, feature->cell_count, feature->host_samples};
}

static void add_rate(struct host_rates *rates, uint32_t host, double rate) {
    if (rates->hosts == 0 || rate > rates->highest) {
        rates->highest = rate;
        rates->highest_host = host;
    }
    if (rates->hosts == 0 || rate < rates->lowest) {
        rates->lowest = rate;
        rates->lowest_host = host;
    }
    rates->sum += rate;
    rates->squares += rate * rate;
    rates->hosts++;
    rates->hosts_mask ^= host;
}

void activity_end_host(struct activity *activity, uint32_t host, uint64_t recorded_ns) {
    EACH_ROW (uint32_t, number, &activity->active) {
        struct feature *feature = activity_feature(activity, *number);
        if (recorded_ns > 0)
            add_rate(&feature->rates, host, ratio(feature->host_total, recorded_ns));
        free(TAKE(feature->cells));
        feature->cell_capacity = feature->cell_count = 0;
        feature->host_total = feature->host_samples = feature->host_cpu_bits = 0;
    }
    table_clear(&activity->active);
}

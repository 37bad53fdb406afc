// Two sides are compared by rate, not by share: a process that did the same work on both sides has
// not changed, whatever the others did.
#include "client/view/analysis/exposure.h"
#include "client/view/cli/clock.h"
#include "client/view/cli/output.h"
#include "client/view/commands/phrases.h"
#include "client/view/commands/rows.h"

#include <math.h>

#define DEFAULT_ROWS 30

enum {
    BEFORE,
    AFTER,
    SIDES
};

struct change {
    uint32_t row; // Of the tally.
    uint64_t weights[SIDES];
    uint64_t samples[SIDES];
    double difference;
};

struct comparison {
    const struct options *options;
    struct tally tally; // Both sides go into it in turn, so its rows match them up.
    struct table changes;
    bool is_cpu;
    struct side {
        uint64_t recorded_ns;  // Summed over hosts.
        double missing_cpu_ns; // Of that time, on CPUs that have no record in it at all.
        uint64_t weight;
        uint64_t seen_weight; // Without what was added for CPUs that lack some of their record.
        uint64_t samples;
        struct buffer name;
    } sides[SIDES];
};

static void comparison_release(struct comparison *comparison) {
    tally_release(&comparison->tally);
    table_release(&comparison->changes);
    for (int side = 0; side < SIDES; side++)
        buffer_release(&comparison->sides[side].name);
}

static void add_window(struct comparison *comparison, int side, struct request *request,
                       struct span span) {
    const struct archive *archive = &request->query.archive;
    struct tally *tally = &comparison->tally;
    struct filter filter = request->filter;
    filter.span = span;
    struct side *it = &comparison->sides[side];
    comparison->is_cpu = request->event.kind == STREAM_CPU;
    for (uint32_t host = 0; host < archive->hosts.count; host++) {
        if (!filter_has_name(&request->filter, FILTER_HOST, archive_host_name(archive, host)))
            continue;
        CLEANUP(exposure_release)
        struct exposure exposure = exposure_read(&request->query, &filter, host);
        it->recorded_ns += exposure.recorded_ns;
        it->missing_cpu_ns += (double)exposure.recorded_ns * exposure.missing_cpus;
        CLEANUP(scan_release) struct scan scan = scan_start_host(&request->query, &filter, host);
        for (struct slice *slice; (slice = scan_next(&scan));) {
            it->seen_weight += exposure_apply(&exposure, slice);
            tally_add(tally, slice);
        }
    }
    it->weight += tally->weight;
    it->samples += tally->samples;
    tally->weight = tally->samples = 0;
    for (uint32_t i = 0; i < tally->rows.count; i++) {
        struct tally_sums *sums = &((struct tally_row *)table_row(&tally->rows, i))->sums;
        struct change *change = table_reach(&comparison->changes, i);
        change->row = i;
        change->weights[side] += comparison->options->total ? sums->total : sums->self;
        change->samples[side] +=
            comparison->options->total ? sums->total_samples : sums->self_samples;
        *sums = (struct tally_sums){0};
    }
}

static void name_side(struct comparison *comparison, int side, const struct request *request,
                      const char *path, struct span span) {
    span = span_intersect(span, request->query.archive.span);
    buffer_printf(&comparison->sides[side].name, "%s %s", path, clock_span(span).text);
}

static void compare_windows(struct comparison *comparison, struct request *request) {
    const struct options *options = comparison->options;
    struct span after = request->filter.span;
    if (options->baseline) {
        struct span before = options_span(options->baseline, &request->query.archive);
        add_window(comparison, BEFORE, request, before);
        name_side(comparison, BEFORE, request, "the window", before);
    } else {
        add_window(comparison, BEFORE, request, (struct span){0, after.start_ns});
        add_window(comparison, BEFORE, request, (struct span){after.end_ns, ALL_TIME.end_ns});
        buffer_put_text(&comparison->sides[BEFORE].name, "the rest of the recording");
    }
    add_window(comparison, AFTER, request, after);
    name_side(comparison, AFTER, request, "the window", after);
}

static double rate(const struct comparison *comparison, int side, uint64_t weight) {
    return ratio(weight, comparison->sides[side].recorded_ns);
}

static int compare_changes(const void *left, const void *right) {
    const struct change *a = left, *b = right;
    return COMPARE(fabs(b->difference), fabs(a->difference)) ?: COMPARE(a->row, b->row);
}

// How much of a row's rise from one side to the other could be due to CPUs that were not recorded.
static double doubt(const struct comparison *comparison, const struct change *change) {
    int high = change->difference > 0 ? AFTER : BEFORE;
    const struct side *higher = &comparison->sides[high], *lower = &comparison->sides[!high];
    // The row may have run on the CPUs that the lower side lacks, and events have no greatest rate.
    if (lower->missing_cpu_ns > 0 && !comparison->is_cpu)
        return INFINITY;
    double hidden = ratio(lower->missing_cpu_ns, lower->recorded_ns);
    // And it may not have run where the higher side's weights were scaled up.
    double seen = ratio(higher->seen_weight, higher->samples) * (double)change->samples[high];
    double added_to_row = (double)change->weights[high] - seen;
    double added_to_all = (double)higher->weight - (double)higher->seen_weight;
    return hidden + ratio(MAX(MIN(added_to_row, added_to_all), 0), higher->recorded_ns);
}

// Whether that, or chance within three standard deviations, could explain the difference.
static bool is_noise(const struct comparison *comparison, const struct change *change) {
    double variance = 0;
    for (int side = 0; side < SIDES; side++)
        variance +=
            ratio(pow(rate(comparison, side, change->weights[side]), 2), change->samples[side]);
    return fabs(change->difference) - doubt(comparison, change) < 3 * sqrt(variance);
}

static void print_text(struct comparison *comparison, const struct request *request, double scale,
                       uint32_t count) {
    CLEANUP(grid_release) struct grid grid = {0};
    for (int side = 0; side < SIDES; side++) {
        struct side *it = &comparison->sides[side];
        print_styled(STYLE_HEADING, "%-8s", side == BEFORE ? "Before" : "After");
        print("%s: %s recorded, %" PRIu64 " samples%s\n", buffer_text(&it->name),
              units_duration(it->recorded_ns).text, it->samples,
              it->missing_cpu_ns > 0 ? "; some CPUs were not recorded" : "");
    }
    print("Rates are %s%s: %.3f before, %.3f after. ~ marks what chance or a gap could explain.\n",
          request->event.kind == STREAM_CPU ? "in CPUs"
          : scale == 1                      ? "in waiting threads"
                                            : "events a second",
          comparison->options->total ? ", with callees" : "",
          scale * rate(comparison, BEFORE, comparison->sides[BEFORE].weight),
          scale * rate(comparison, AFTER, comparison->sides[AFTER].weight));
    print("\n");
    grid_columns(&grid, ">CHANGE|>BEFORE|>AFTER");
    rows_add_key_columns(&comparison->tally.keys, &grid);
    for (uint32_t i = 0; i < count; i++) {
        const struct change *change = table_row(&comparison->changes, i);
        grid_cell(&grid, "%s%+.3f", is_noise(comparison, change) ? "~" : "",
                  scale * change->difference);
        for (int side = 0; side < SIDES; side++)
            grid_cell(&grid, "%.3f", scale * rate(comparison, side, change->weights[side]));
        rows_add_key_cells(request, &comparison->tally,
                           table_row(&comparison->tally.rows, change->row), &grid);
    }
    grid_print(&grid, 0, output_cut_columns());
}

static void print_as_json(const struct comparison *comparison, double scale, uint32_t count) {
    static const char *const names[SIDES] = {"before", "after"};
    static const char *const sample_names[SIDES] = {"before_samples", "after_samples"};
    json_object *object = json_object_new_object(), *rows = json_object_new_array();
    for (int side = 0; side < SIDES; side++) {
        json_object *item = json_object_new_object();
        json_set_int(&item, "duration_ns", (int64_t)comparison->sides[side].recorded_ns);
        json_set_int(&item, "samples", (int64_t)comparison->sides[side].samples);
        json_set(&object, names[side], item);
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct change *change = table_row(&comparison->changes, i);
        json_object *item = json_object_new_object();
        rows_set_keys(&comparison->tally, table_row(&comparison->tally.rows, change->row), &item);
        for (int side = 0; side < SIDES; side++) {
            json_set_real(&item, names[side],
                          scale * rate(comparison, side, change->weights[side]));
            json_set_int(&item, sample_names[side], (int64_t)change->samples[side]);
        }
        json_set_real(&item, "change", scale * change->difference);
        json_set_bool(&item, "significant", !is_noise(comparison, change));
        json_push(&rows, item);
    }
    json_set(&object, "rows", rows);
    print_json(object);
}

static void print_comparison(struct comparison *comparison, const struct request *request) {
    for (int side = 0; side < SIDES; side++)
        if (comparison->sides[side].recorded_ns == 0)
            die(EXIT_FAILURE, "nothing to compare: no time was recorded in %s",
                buffer_text(&comparison->sides[side].name));
    uint32_t count = 0;
    EACH_ROW (struct change, change, &comparison->changes) {
        change->difference = rate(comparison, AFTER, change->weights[AFTER]) -
                             rate(comparison, BEFORE, change->weights[BEFORE]);
        if (change->samples[BEFORE] + change->samples[AFTER] > 0)
            *(struct change *)table_row(&comparison->changes, count++) = *change;
    }
    comparison->changes.count = count;
    table_sort(&comparison->changes, compare_changes);
    const struct options *options = comparison->options;
    count = (uint32_t)MIN(count, options->limit ?: options->json ? NO_LIMIT : DEFAULT_ROWS);
    double scale =
        request->event.kind == STREAM_CPU || request->event.kind == STREAM_WAITS ? 1 : NS_PER_SEC;
    output_begin();
    if (options->json)
        print_as_json(comparison, scale, count);
    else
        print_text(comparison, request, scale, count);
}

int command_diff(const struct options *options) {
    bool two_files = options->file_count == 2 && !options->baseline;
    if (!two_files && !options->time && !options->last_ns)
        die(EXIT_USAGE, "diff compares two files, or the window that --time gives with --baseline "
                        "or with all the rest");
    if (keys_have(&options->sort, KEY_TIME))
        die(EXIT_USAGE, "diff can't sort by time: its two sides have none in common");
    struct key_list keys = options->sort;
    if (keys.count == 0)
        keys_parse("process,symbol", &keys);
    CLEANUP(comparison_release)
    struct comparison comparison = {.options = options,
                                    .tally = tally_make(&keys, 1, false),
                                    .changes = TABLE_OF(struct change)};
    CLEANUP(request_release) struct request before = {0}, after = {0};
    if (two_files) {
        struct request *requests[SIDES] = {&before, &after};
        for (int side = 0; side < SIDES; side++) {
            request_open(requests[side], options, &options->files[side], 1);
            add_window(&comparison, side, requests[side], requests[side]->filter.span);
            name_side(&comparison, side, requests[side], options->files[side],
                      requests[side]->filter.span);
        }
        if (before.event.kind != after.event.kind ||
            (after.event.kind == STREAM_EVENT && !streq(before.event.name, after.event.name)))
            die(EXIT_FAILURE, "one file has %s and the other %s. Choose with --event",
                before.event.name, after.event.name);
    } else {
        request_open(&after, options, options->files, options->file_count);
        compare_windows(&comparison, &after);
    }
    print_comparison(&comparison, &after);
    return before.query.archive.refused + after.query.archive.refused > 0 ? EXIT_FAILURE
                                                                          : EXIT_SUCCESS;
}

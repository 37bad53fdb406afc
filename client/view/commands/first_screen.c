#include "client/view/commands/first_screen.h"

#include "client/view/analysis/columns.h"
#include "client/view/cli/clock.h"
#include "client/view/cli/grid.h"
#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"
#include "client/view/commands/summary.h"

#define NOTES_SHOWN 3
#define TOP_SHOWN 6
#define NAME_WIDTH 16
#define LEFT_WIDTH (2 + NAME_WIDTH + 8)
#define RIGHT_WIDTH 14

static void print_heading(const char *title) {
    print("\n");
    print_styled(STYLE_HEADING, "%s\n", title);
}

static void print_findings(const struct request *request, const struct overview *overview,
                           const struct findings *findings) {
    CLEANUP(buffer_release) struct buffer text = {0};
    for (uint32_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        print("  %u. ", i + 1);
        if (findings == &overview->changes)
            print("%s for %s: ",
                  clock_time(finding->span.start_ns, options_decimals(request->options, 3)).text,
                  units_duration(span_ns(finding->span)).text);
        print_styled(STYLE_ALERT, "%s\n", phrase_finding(request, overview, finding, &text));
        print_stack(&overview->activity.catalog, finding->stack, finding->key_depth, 6,
                    i == 0 ? 4 : 2);
    }
}

static void print_changes(const struct request *request, const struct overview *overview) {
    if (overview->hosts > 1) {
        print_heading("Hosts unlike the others");
        print_findings(request, overview, &overview->odd_hosts);
        if (overview->uneven_hosts > 0)
            print("  Left out: %u host%s with a CPU that lacks much of its record.\n",
                  overview->uneven_hosts, plural(overview->uneven_hosts));
        if (overview->odd_hosts.count == 0)
            print(overview->hosts - overview->uneven_hosts > 2
                      ? "  None stands out.\n"
                      : "  It takes three to tell. Compare two with `profview diff`.\n");
    }
    print_heading("What changed");
    print_findings(request, overview, &overview->changes);
    if (overview->activity.untimed)
        print("  This event is untimed, so there is no telling.\n");
    else if (overview->changes.count == 0)
        print("  Nothing stands out: no interval is unlike the rest of the %s.\n",
              request->options->time || request->options->last_ns ? "window" : "recording");
}

static void print_waits_and_vitals(const struct request *request, const struct overview *overview) {
    const struct waits *waits = &overview->waits;
    if (waits->groups.count > 0) {
        print_heading("Longest unusual waits");
        if (overview->stall_count == 0)
            print("  None looks like a stall.\n");
        for (uint32_t i = 0; i < overview->stall_count; i++)
            print_wait_group(request, &waits->catalog, overview->stalls[i], 2);
        print_styled(STYLE_DIM,
                     "  `profview waits` has them all. Stalls: %" PRIu64
                     ", one-off sleeps: %" PRIu64 ", routine: %" PRIu64 ".\n",
                     waits->counts[WAIT_RANK_STALL], waits->counts[WAIT_RANK_ONE_OFF],
                     waits->counts[WAIT_RANK_ROUTINE]);
    }
    CLEANUP(buffer_release) struct buffer text = {0};
    if (overview->vital_jumps.count > 0)
        print_heading("Vital signs that jumped");
    EACH_ROW (struct vital_jump, jump, &overview->vital_jumps)
        print("  %s for %s: %s\n", clock_time(jump->span.start_ns, 0).text,
              units_duration(span_ns(jump->span)).text, phrase_vital(request, jump, &text));
}

static void print_timeline(const struct request *request, const struct activity *activity,
                           const struct columns *columns, const char *name,
                           const struct process_usage *row) {
    CLEANUP(buffer_release) struct buffer safe = {0}, line = {0};
    text_put_printable(&safe, name);
    int taken = (int)text_put_fitted(&line, buffer_text(&safe), NAME_WIDTH);
    buffer_printf(&line, "%*s%6.1f%% ", NAME_WIDTH - taken, "",
                  100 * ratio(row->usage.weight, activity->all.usage.weight));
    double peak = activity->untimed ? 0 : columns_peak_rate(columns, row->timeline);
    for (uint32_t i = 0; i < columns->count && peak > 0; i++) {
        if (columns_is_unknown(columns, row->timeline, i))
            buffer_put_text(&line, UNKNOWN_MARK);
        else
            buffer_put_text(&line, spark(columns_rate(columns, row->timeline, i), peak));
    }
    if (peak > 0)
        buffer_printf(&line, " %s", phrase_rate(request, peak).text);
    print("  %s\n", buffer_text(&line));
}

// Under the timelines: where the numbered changes, the marks and the losses are.
static void print_pointers(const struct overview *overview) {
    const struct activity *activity = &overview->activity;
    char line[TIMELINE_MAX_COLUMNS + 1] = {0};
    memset(line, ' ', activity->columns);
    bool marks = false, losses = false;
    EACH_ROW (struct note, note, &overview->notes.rows) {
        bool is_mark = note->kind == NOTE_MARK;
        if (!is_mark && !note_is_lost_samples(&overview->notes, note))
            continue;
        uint32_t first = activity_column(activity, note->span.start_ns);
        memset(line + first, is_mark ? 'M' : '!',
               activity_column(activity, note->span.end_ns) - first + 1);
        marks |= is_mark;
        losses |= !is_mark;
    }
    for (uint32_t i = overview->changes.count; i-- > 0;)
        line[activity_column(activity, overview->changes.items[i].span.start_ns)] = (char)('1' + i);
    if (marks || losses || overview->changes.count > 0) {
        char legend[LEFT_WIDTH];
        snprintf(legend, sizeof legend, "%s%s%s", overview->changes.count ? "1 change " : "",
                 marks ? "M mark " : "", losses ? "! loss" : "");
        for (size_t end = activity->columns; end > 0 && line[end - 1] == ' ';)
            line[--end] = 0;
        print_styled(STYLE_DIM, "  %-*s", LEFT_WIDTH - 2, legend);
        print_styled(STYLE_ALERT, "%s\n", line);
    }
}

// Under those, if there are any: the columns that lack some of their record, or all of it.
static void print_gap_line(const struct columns *columns) {
    char line[TIMELINE_MAX_COLUMNS + 1] = {0};
    uint32_t length = 0;
    for (uint32_t i = 0; i < columns->count; i++) {
        if (columns->records[i] == COLUMN_RECORDED)
            continue;
        memset(line + length, ' ', i - length);
        line[i] = columns->records[i] == COLUMN_UNRECORDED ? *UNKNOWN_MARK : '~';
        length = i + 1;
    }
    if (length > 0)
        print_styled(STYLE_DIM, "  %-*s%s\n", LEFT_WIDTH - 2, UNKNOWN_MARK " not recorded ~ partly",
                     line);
}

static void print_processes(const struct request *request, const struct overview *overview,
                            uint32_t shown) {
    const struct activity *activity = &overview->activity;
    print("\n");
    if (request->event.kind == STREAM_CPU && overview->cpu_ns > 0)
        print_styled(STYLE_HEADING, "CPU use by process (%s, %.0f%% of what there was)\n",
                     units_duration(activity->all.usage.weight).text,
                     100 * (double)activity->all.usage.weight / overview->cpu_ns);
    else
        print_styled(STYLE_HEADING, "%s by process (%s in all)\n", request->event.name,
                     request_weight(request, activity->all.usage.weight).text);
    if (!activity->untimed)
        print_styled(STYLE_DIM, "%*s%-*s%s PEAK\n", LEFT_WIDTH, "", (int)activity->columns - 8,
                     clock_time_of_day(activity->window.start_ns).text,
                     clock_time_of_day(activity->window.end_ns).text);
    struct columns columns = columns_make(&overview->coverage, activity->window, activity->columns);
    print_timeline(request, activity, &columns, "(all)", &activity->all);
    for (uint32_t i = 0; i < MIN(activity->processes.count, shown); i++) {
        const struct process_usage *row = table_row(&activity->processes, i);
        print_timeline(request, activity, &columns,
                       name_or_unknown(catalog_string(&activity->catalog, row->usage.name)), row);
    }
    if (activity->untimed)
        return;
    print_pointers(overview);
    print_gap_line(&columns);
}

static void print_units_and_functions(const struct overview *overview, uint32_t shown) {
    const struct activity *activity = &overview->activity;
    const struct catalog *catalog = &activity->catalog;
    uint64_t all = activity->all.usage.weight;
    CLEANUP(grid_release) struct grid units = {0}, functions = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    grid_columns(&units, ">|");
    for (uint32_t i = 0; i < MIN(activity->units.count, shown); i++) {
        const struct usage *unit = table_row(&activity->units, i);
        grid_cell(&units, "%.1f%%", 100 * ratio(unit->weight, all));
        grid_cell(&units, "%s", catalog_string(catalog, unit->name));
    }
    if (activity->units.count > 0) {
        print_heading("Top units");
        grid_print(&units, 2, output_cut_columns());
    }
    grid_columns(&functions, ">SELF|>TOTAL|PROCESS|MODULE|FUNCTION");
    for (uint32_t i = 0; i < MIN(overview->function_count, shown); i++) {
        const struct feature *feature = overview->functions[i];
        struct frame_view frame = catalog_frame(catalog, feature->frame);
        buffer_clear(&text);
        frame_put_name(&text, frame);
        grid_cell(&functions, "%.1f%%", 100 * ratio(feature->self, all));
        grid_cell(&functions, "%.1f%%", 100 * ratio(feature->total, all));
        grid_cell(&functions, "%s", name_or_unknown(catalog_string(catalog, feature->process)));
        grid_cell(&functions, "%s", frame.module);
        grid_cell(&functions, "%s", buffer_text(&text));
    }
    print_heading("Top functions");
    grid_print(&functions, 2, output_cut_columns());
    if (quality_named_share(&overview->quality) < 0.9)
        print_styled(STYLE_DIM,
                     "  For the missing names, give --debug-dir or set DEBUGINFOD_URLS.\n");
}

void first_screen_print(struct request *request) {
    CLEANUP(overview_release) struct overview overview = {0};
    // A column with only a few samples would show their chance pattern.
    uint64_t most_columns = span_ns(query_window(&request->query, &request->filter)) / BURST_BIN_NS;
    uint32_t columns =
        (uint32_t)MIN(MAX(output_columns(), 60) - LEFT_WIDTH - RIGHT_WIDTH, MAX(most_columns, 20));
    overview_read(&overview, &request->query, &request->filter, columns);
    output_begin();
    if (request->options->json) {
        print_json(first_screen_json(request, &overview));
        return;
    }
    uint64_t samples = overview.activity.all.usage.samples;
    summary_print(request, &overview.notes, &overview.quality, samples, NOTES_SHOWN);
    if (samples > 0)
        print_changes(request, &overview);
    print_waits_and_vitals(request, &overview);
    if (samples == 0) {
        fflush(stdout);
        request_warn_empty(request);
        return;
    }
    print_processes(request, &overview, TOP_SHOWN);
    print_units_and_functions(&overview, output_is_terminal() ? TOP_SHOWN : OVERVIEW_TOP);
    if (overview.changes.count > 0) {
        print("\n");
        print_styled(STYLE_DIM, "Next: profview report --callees --time %s %s\n",
                     clock_span(overview.changes.items[0].span).text, request_file_word(request));
    }
}

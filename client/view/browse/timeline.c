// The first screen: a chart of CPU use in which to pick a time, and a list of what stands out.
#include "client/view/browse/views.h"

#include "client/view/analysis/columns.h"
#include "client/view/cli/clock.h"
#include "client/view/commands/gaps.h"
#include "client/view/commands/phrases.h"
#include "client/view/commands/summary.h"

#define CHART_TOP 3
#define CHART_ROWS 6
#define CHART_LEFT 2
#define SHORTEST_ZOOM_NS (10 * NS_PER_MS)

// What a row of the list selects.
struct place {
    struct span span;
    bool is_wait;
};

struct timeline {
    struct browser *browser;
    struct overview overview;
    struct list list;
    struct table places;
    struct span shown;
    uint64_t sums[TIMELINE_MAX_COLUMNS];
    int columns;
    struct place chosen;
    int64_t anchor_ns; // Where a selection being stretched began, or -1.
    int cursor;
};

static void add_place(struct timeline *timeline, const char *kind, struct span span,
                      const char *text) {
    grid_cell(&timeline->list.grid, "%s", kind);
    grid_cell(&timeline->list.grid, "%s", clock_time(span.start_ns, 3).text);
    grid_cell(&timeline->list.grid, "%s",
              span_ns(span) > 0 ? units_duration(span_ns(span)).text : "");
    grid_cell(&timeline->list.grid, "%s", text);
    if (span_ns(span) == 0)
        span.end_ns += NS_PER_SEC;
    struct place place = {span_intersect(span, timeline->overview.activity.window),
                          streq(kind, "stall")};
    must(table_append(&timeline->places, &place));
}

static void list_places(struct timeline *timeline) {
    const struct request *request = timeline->browser->request;
    const struct overview *overview = &timeline->overview;
    CLEANUP(buffer_release) struct buffer text = {0};
    grid_columns(&timeline->list.grid, "WHAT|TIME|>LENGTH|");
    const struct findings *both[] = {&overview->odd_hosts, &overview->changes};
    for (size_t i = 0; i < ARRAY_SIZE(both); i++)
        for (const struct finding *it = both[i]->items; it < both[i]->items + both[i]->count; it++)
            add_place(timeline, i == 0 ? "host" : "change", it->span,
                      phrase_finding(request, overview, it, &text));
    add_place(timeline, "all", overview->activity.window,
              overview->changes.count > 0 ? "the whole recording"
                                          : "the whole recording, in which no interval stands out");
    EACH_ROW (struct wait_group, group, &overview->waits.groups)
        if (group->rank == WAIT_RANK_STALL)
            add_place(timeline, "stall", group->longest.span,
                      phrase_wait(request, &overview->waits.catalog, group, &text));
    EACH_ROW (struct vital_jump, jump, &overview->vital_jumps)
        add_place(timeline, "vital", jump->span, phrase_vital(request, jump, &text));
    CLEANUP(table_release)
    struct table gaps = unrecorded_gaps(&overview->coverage, overview->activity.window);
    EACH_ROW (struct gap, gap, &gaps)
        add_place(timeline, "gap", gap->span, gap_describe(gap).text);
    EACH_ROW (struct note, note, &overview->notes.rows)
        if (!streq(notes_string(&overview->notes, note->key), LOSS_OF_WAITS))
            add_place(timeline, note->kind == NOTE_MARK ? "mark" : "loss", note->span,
                      note_describe(&overview->notes, note, &text));
}

static int64_t column_time(const struct timeline *timeline, int column) {
    return timeline->shown.start_ns +
           (int64_t)((double)span_ns(timeline->shown) * column / timeline->columns);
}

static int time_column(const struct timeline *timeline, int64_t time_ns) {
    double place = ratio((double)(time_ns - timeline->shown.start_ns), span_ns(timeline->shown));
    return (int)MIN(MAX(place * timeline->columns, 0), timeline->columns - 1);
}

static void show_span(struct timeline *timeline, struct span span) {
    struct request *request = timeline->browser->request;
    struct filter filter = request->filter;
    browser_say_busy();
    timeline->shown = filter.span = span_intersect(span, timeline->overview.activity.window);
    memset(timeline->sums, 0, sizeof timeline->sums);
    EACH_SLICE (slice, &request->query, &filter)
        EACH_SAMPLE (sample, slice)
            timeline->sums[time_column(timeline, (int64_t)sample->time_ns)] +=
                slice_weight(slice, sample);
    timeline->cursor = time_column(timeline, timeline->chosen.span.start_ns);
}

static void draw_chart(const struct timeline *timeline) {
    struct columns columns =
        columns_make(&timeline->overview.coverage, timeline->shown, (uint32_t)timeline->columns);
    double peak = columns_peak_rate(&columns, timeline->sums);
    for (int i = 0; i < timeline->columns; i++) {
        double height =
            CHART_ROWS * ratio(columns_rate(&columns, timeline->sums, (uint32_t)i), peak);
        bool is_recorded = columns.records[i] == COLUMN_RECORDED;
        for (int row = 0; row < CHART_ROWS; row++) {
            // Above a bar of which some is missing, the space is unknown and not empty.
            bool is_unknown = !is_recorded && height <= row;
            screen_put(CHART_TOP + CHART_ROWS - 1 - row, CHART_LEFT + i,
                       is_unknown ? INK_DIM : INK_PLAIN, "%s",
                       is_unknown ? UNKNOWN_MARK : spark(height - row, 1));
        }
        if (span_touches(timeline->chosen.span, column_time(timeline, i),
                         column_time(timeline, i + 1) - 1))
            screen_put(CHART_TOP + CHART_ROWS, CHART_LEFT + i, INK_CHOSEN, "^");
    }
    int digits = span_ns(timeline->shown) < 10 * NS_PER_SEC ? 3 : 0;
    struct units_text end = clock_time(timeline->shown.end_ns, digits);
    screen_put(CHART_TOP - 1, CHART_LEFT, INK_DIM, "%s  (top: %s)",
               clock_time(timeline->shown.start_ns, digits).text,
               phrase_rate(timeline->browser->request, peak).text);
    screen_put(CHART_TOP - 1, MAX(CHART_LEFT + timeline->columns - (int)strlen(end.text), 0),
               INK_DIM, "%s", end.text);
}

static void draw(struct timeline *timeline) {
    const struct archive *archive = &timeline->browser->request->query.archive;
    const struct overview *overview = &timeline->overview;
    CLEANUP(buffer_release) struct buffer hosts = {0}, reason = {0};
    screen_clear();
    screen_put(0, 0, INK_BOLD, "%s, %s: %s", summary_hosts(archive, &hosts),
               clock_date(archive->trigger_ns).text, summary_reason(archive, &reason));
    bool damaged = archive->refused > 0;
    EACH_ROW (struct source, source, &archive->sources)
        damaged |= source->damage != NULL;
    screen_put(1, 0, INK_PLAIN, "%s%" PRIu64 " samples, %" PRIu64 " lost; stacks %s",
               damaged ? "DAMAGED. " : "", overview->activity.all.usage.samples,
               notes_lost(&overview->notes, NULL), quality_describe(&overview->quality).text);
    draw_chart(timeline);
    CLEANUP(table_release)
    struct table gaps = unrecorded_gaps(&overview->coverage, timeline->chosen.span);
    struct gap missing = {.share = coverage_share(&overview->coverage, timeline->chosen.span)};
    screen_put(CHART_TOP + CHART_ROWS + 1, 0, INK_BOLD, "Selected: %s (%s%s%s)%s",
               clock_span(timeline->chosen.span).text,
               units_duration(span_ns(timeline->chosen.span)).text, gaps.count > 0 ? ", " : "",
               gaps.count > 0 ? gap_describe(&missing).text : "",
               timeline->anchor_ns >= 0 ? ", stretching" : "");
    list_draw(&timeline->list, CHART_TOP + CHART_ROWS + 3, screen_rows() - 1);
}

static void move_cursor(struct timeline *timeline, int step) {
    timeline->cursor = MIN(MAX(timeline->cursor + step, 0), timeline->columns - 1);
    struct span span = {column_time(timeline, timeline->cursor),
                        column_time(timeline, timeline->cursor + 1)};
    if (timeline->anchor_ns >= 0)
        span = span_join(span, (struct span){timeline->anchor_ns, timeline->anchor_ns + 1});
    timeline->chosen = (struct place){span};
}

static void choose_listed(struct timeline *timeline) {
    timeline->chosen = *(struct place *)table_row(&timeline->places, timeline->list.cursor);
    timeline->cursor = time_column(timeline, timeline->chosen.span.start_ns);
    timeline->anchor_ns = -1;
}

static void zoom(struct timeline *timeline, double factor) {
    struct span chosen = timeline->chosen.span;
    int64_t middle_ns = chosen.start_ns + (int64_t)span_ns(chosen) / 2;
    int64_t half_ns = duration_clamp(
        (uint64_t)MAX((double)span_ns(timeline->shown) * factor / 2, SHORTEST_ZOOM_NS));
    show_span(timeline, (struct span){middle_ns - half_ns, middle_ns + half_ns});
}

static void handle(struct timeline *timeline, int key) {
    struct filter filter = timeline->browser->request->filter;
    filter.span = timeline->chosen.span;
    if (key == PRESS_LEFT || key == PRESS_RIGHT)
        move_cursor(timeline, key == PRESS_LEFT ? -1 : 1);
    else if (key >= PRESS_UP && key <= PRESS_END)
        choose_listed(timeline);
    else if (key == ' ')
        timeline->anchor_ns =
            timeline->anchor_ns < 0 ? column_time(timeline, timeline->cursor) : -1;
    else if (key == '+' || key == '=' || key == '-')
        zoom(timeline, key == '-' ? 4 : 0.25);
    else if (key == 'w' || (key == '\n' && timeline->chosen.is_wait))
        view_waits(timeline->browser, &filter);
    else if (key == '\n')
        view_rows(timeline->browser, &filter);
}

void view_timeline(struct browser *browser) {
    struct request *request = browser->request;
    struct timeline timeline = {
        browser, .places = TABLE_OF(struct place),
        .columns = MIN(MAX(screen_columns() - 2 * CHART_LEFT, 1), TIMELINE_MAX_COLUMNS)};
    overview_read(&timeline.overview, &request->query, &request->filter,
                  (uint32_t)timeline.columns);
    timeline.shown = timeline.overview.activity.window;
    memcpy(timeline.sums, timeline.overview.activity.all.timeline, sizeof timeline.sums);
    list_places(&timeline);
    choose_listed(&timeline);
    if (timeline.overview.activity.untimed)
        view_rows(browser, &request->filter);
    while (!browser->quit && !timeline.overview.activity.untimed) {
        draw(&timeline);
        handle(&timeline, browser_ask(browser, &timeline.list,
                                      "Enter open  arrows pick  Space stretch  +/- zoom  w waits"));
    }
    overview_release(&timeline.overview);
    list_release(&timeline.list);
    table_release(&timeline.places);
}

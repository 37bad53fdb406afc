// The screens below the timeline.
#include "client/view/browse/views.h"

#include "client/view/cli/clock.h"
#include "client/view/commands/phrases.h"
#include "client/view/commands/picks.h"
#include "client/view/commands/rows.h"

#define MAX_ROWS 2000
#define SAMPLES_SHOWN 200

static const char *const sorts[] = {"process,symbol", "process", "comm,tid", "unit",
                                    "module",         "cpu",     "host"};

static struct span_text window_text(const struct browser *browser, const struct filter *filter) {
    return clock_span(query_window(&browser->request->query, filter));
}

// Splits the screen between the list and the stack of its chosen row, which SCROLL moves through.
static void draw_with_stack(struct list *list, const struct catalog *catalog, uint32_t stack,
                            uint32_t *scroll) {
    CLEANUP(buffer_release) struct buffer text = {0};
    int row = MIN(screen_rows() / 2, 3 + (int)list_count(list)),
        room = MAX(screen_rows() - row - 3, 1);
    list_draw(list, 1, row);
    uint32_t frames[CHUNK_MAX_DEPTH], depth = stack_frames(catalog_stacks(catalog), stack, frames);
    *scroll = MIN(*scroll, depth - MIN(depth, (uint32_t)room));
    uint32_t end = MIN(depth, *scroll + (uint32_t)room);
    screen_put(row + 1, 0, INK_DIM, "Stack, innermost first%s",
               end - *scroll < depth ? " (Left and Right scroll)" : "");
    for (uint32_t i = *scroll; i < end; i++) {
        struct frame_view frame = catalog_frame(catalog, frames[i]);
        catalog_label(catalog, frames[i], &text);
        if (frame.line > 0)
            buffer_printf(&text, "  %s:%u", frame.file, frame.line);
        screen_put(row + 2 + (int)(i - *scroll), 0, INK_PLAIN, "%4u  %s", i, buffer_text(&text));
    }
}

static int ask_with_stack(struct browser *browser, struct list *list, const char *keys,
                          uint32_t *scroll) {
    int key = browser_ask(browser, list, keys);
    *scroll = key == PRESS_RIGHT ? *scroll + 4 : key == PRESS_LEFT ? *scroll - MIN(*scroll, 4) : 0;
    return key;
}

// Shows the samples behind a row. Its keys become a filter.
static void open_row(struct browser *browser, struct filter filter, const struct tally *tally,
                     const struct tally_row *row, bool total) {
    static const int conditions[KEY_COUNT] = {
        [KEY_HOST] = FILTER_HOST, [KEY_UNIT] = FILTER_UNIT,     [KEY_PROCESS] = FILTER_PROCESS,
        [KEY_COMM] = FILTER_COMM, [KEY_MODULE] = FILTER_MODULE, [KEY_SYMBOL] = FILTER_SYMBOL,
        [KEY_TID] = FILTER_TID,   [KEY_CPU] = FILTER_CPU};
    struct buffer texts[KEY_COUNT] = {0};
    CLEANUP(buffer_release) struct buffer title = {0};
    for (uint32_t i = 0; i < tally->keys.count; i++) {
        enum key key = tally->keys.keys[i];
        buffer_printf(&title, "%s%s", i > 0 ? " " : "", tally_text(tally, row, key, &texts[i]));
        if (key_is_number(key))
            filter_set_number(&filter, conditions[key], (uint32_t)tally_number(tally, row, key));
        else
            filter_set_name(&filter, conditions[key], buffer_text(&texts[i]));
    }
    if (keys_have_frames(&tally->keys))
        filter.leaf_only = !total && row->sums.self_samples > 0;
    view_samples(browser, &filter, buffer_text(&title));
    for (uint32_t i = 0; i < tally->keys.count; i++)
        buffer_release(&texts[i]);
}

// Returns the key that ended it.
static int show_rows(struct browser *browser, const struct filter *filter, const char *sort,
                     bool total) {
    struct options options = *browser->request->options;
    struct request shown = *browser->request;
    struct key_list keys = {0};
    options.total = total;
    shown.options = &options;
    keys_parse(sort, &keys);
    browser_say_busy();
    CLEANUP(tally_release) struct tally tally = tally_make(&keys, 1, true);
    tally_scan(&tally, &browser->request->query, filter);
    tally_sort(&tally, total);
    CLEANUP(list_release) struct list list = {0};
    rows_add_columns(&shown, &tally, &list.grid);
    for (uint32_t i = 0; i < MIN(tally.rows.count, MAX_ROWS); i++)
        rows_add_cells(&shown, &tally, table_row(&tally.rows, i), &list.grid);
    for (;;) {
        screen_clear();
        screen_put(0, 0, INK_BOLD, "Report of %s: %" PRIu64 " samples, ranked by %s",
                   window_text(browser, filter).text, tally.samples, total ? "total" : "self");
        list_draw(&list, 1, screen_rows() - 1);
        int key = browser_ask(browser, &list,
                              "Enter samples  s other keys  t self/total  w waits  Esc back");
        if (key == '\n' && tally.rows.count > 0)
            open_row(browser, *filter, &tally, table_row(&tally.rows, list.cursor), total);
        else if (key == 'w')
            view_waits(browser, filter);
        else if (key == 's' || key == 't' || key == PRESS_ESCAPE)
            return key;
    }
}

void view_rows(struct browser *browser, const struct filter *filter) {
    size_t sort = 0;
    bool total = false;
    for (int key; (key = show_rows(browser, filter, sorts[sort], total)) != PRESS_ESCAPE;) {
        sort = (sort + (key == 's')) % ARRAY_SIZE(sorts);
        total ^= key == 't';
    }
}

static const struct pick *draw_picks(struct list *list, const struct picks *picks,
                                     uint32_t *scroll) {
    const struct pick *pick = picks->rows.count > 0 ? table_row(&picks->rows, list->cursor) : NULL;
    draw_with_stack(list, &picks->catalog, pick ? pick->stack : 0, scroll);
    return pick;
}

void view_samples(struct browser *browser, const struct filter *filter, const char *title) {
    browser_say_busy();
    CLEANUP(picks_release)
    struct picks picks = picks_choose(browser->request, filter, SAMPLES_SHOWN);
    CLEANUP(list_release) struct list list = {0};
    picks_to_grid(browser->request, &picks, &list.grid);
    uint32_t scroll = 0;
    for (int key = 0; key != PRESS_ESCAPE;) {
        screen_clear();
        screen_put(0, 0, INK_BOLD, "Samples (%u of %" PRIu64 ") of %s", picks.rows.count,
                   picks.offered, title);
        const struct pick *pick = draw_picks(&list, &picks, &scroll);
        key = ask_with_stack(browser, &list, "Enter context  Esc back", &scroll);
        if (key == '\n' && pick && !pick->untimed)
            view_context(browser, pick->anchor);
    }
}

// Returns the key that ended it, and moves the anchor to the chosen sample.
static int show_context(struct browser *browser, struct anchor *anchor, enum context_scope scope,
                        uint64_t window_ns) {
    struct filter filter = context_filter(*anchor, scope, window_ns);
    CLEANUP(picks_release)
    struct picks picks = picks_choose(browser->request, &filter, 50 * MAX_ROWS);
    CLEANUP(list_release) struct list list = {0};
    picks_to_grid(browser->request, &picks, &list.grid);
    for (uint32_t i = 0; i < picks.rows.count; i++) {
        const struct pick *pick = table_row(&picks.rows, i);
        if (!pick->untimed && pick->anchor.time_ns <= anchor->time_ns &&
            pick->anchor.tid == anchor->tid)
            list.cursor = i;
    }
    list.top = list.cursor - MIN(list.cursor, (uint32_t)screen_rows() / 5);
    uint32_t scroll = 0;
    for (;;) {
        screen_clear();
        screen_put(0, 0, INK_BOLD, "Context on its %s: %s either side of %s",
                   context_scope_name(scope), units_duration(window_ns).text,
                   clock_time(anchor->time_ns, 6).text);
        const struct pick *pick = draw_picks(&list, &picks, &scroll);
        int key = ask_with_stack(
            browser, &list, "t thread  c CPU  m machine  +/- more or less time  Esc back", &scroll);
        if (key > 0 && strchr("tcm+=-\033", key)) {
            *anchor = pick && !pick->untimed ? pick->anchor : *anchor;
            return key;
        }
    }
}

void view_context(struct browser *browser, struct anchor anchor) {
    enum context_scope scope = CONTEXT_CPU;
    uint64_t window_ns = CONTEXT_WINDOW_NS;
    for (int key; (key = show_context(browser, &anchor, scope, window_ns)) != PRESS_ESCAPE;) {
        if (key == '-')
            window_ns = MAX(window_ns / 2, NS_PER_MS);
        else if (key == '+' || key == '=')
            window_ns = MIN(window_ns * 2, 4 * NS_PER_SEC);
        else
            scope = key == 't' ? CONTEXT_THREAD : key == 'c' ? CONTEXT_CPU : CONTEXT_MACHINE;
    }
}

void view_waits(struct browser *browser, const struct filter *filter) {
    browser_say_busy();
    CLEANUP(waits_release) struct waits waits = waits_read(&browser->request->query, filter, false);
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(list_release) struct list list = {0};
    grid_columns(&list.grid, "KIND|START|>LENGTH|");
    EACH_ROW (struct wait_group, group, &waits.groups) {
        grid_cell(&list.grid, "%s", wait_rank_name(group->rank));
        grid_cell(&list.grid, "%s", clock_time(group->longest.span.start_ns, 3).text);
        grid_cell(&list.grid, "%s", units_duration(group->longest.duration_ns).text);
        grid_cell(&list.grid, "%s", phrase_wait(browser->request, &waits.catalog, group, &text));
    }
    uint32_t scroll = 0;
    for (int key = 0; key != PRESS_ESCAPE;) {
        const struct wait_group *group =
            waits.groups.count > 0 ? table_row(&waits.groups, list.cursor) : NULL;
        screen_clear();
        screen_put(0, 0, INK_BOLD, "Waits in %s", window_text(browser, filter).text);
        draw_with_stack(&list, &waits.catalog, group ? wait_stack(&waits.catalog, group->stack) : 0,
                        &scroll);
        key = ask_with_stack(browser, &list, "Enter what ran meanwhile  Esc back", &scroll);
        if (key == '\n' && group) {
            struct filter meanwhile = {
                .span = group->longest.span, .kinds = KIND(STREAM_CPU), .one_clock = true};
            uint32_t host = catalog_thread(&waits.catalog, group->longest.thread)->host;
            filter_set_name(&meanwhile, FILTER_HOST, catalog_string(&waits.catalog, host));
            view_rows(browser, &meanwhile);
        }
    }
}

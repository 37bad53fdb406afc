#include "client/view/commands/picks.h"

#include "client/view/cli/clock.h"
#include "client/view/commands/listing.h"
#include "client/view/query/reservoir.h"

#define FRAMES_SHOWN 4

// Untimed samples keep their stored order, after the rest.
static int compare_picks(const void *left, const void *right) {
    const struct pick *a = left, *b = right;
    return COMPARE(a->untimed, b->untimed) ?:
           (a->untimed ? 0 : COMPARE(a->anchor.time_ns, b->anchor.time_ns)) ?: COMPARE(a->number, b->number);
}

static void take(struct picks *picks, struct pick *pick, struct request *request,
                 struct slice *slice, const struct chunk_sample *sample) {
    free(pick->json);
    *pick = (struct pick){anchor_of(slice, sample), picks->offered, slice->chunk->stream.untimed};
    // The listing and the catalog both want the slice's memos, so a pick has one or the other.
    if (request->options->json) {
        struct buffer line = {0};
        const struct listing listing = {
            .options = request->options, .query = &request->query, .debug = request->debug};
        listing_put(&listing, slice, sample, &line);
        pick->json = (char *)buffer_text(&line);
    } else {
        pick->thread = catalog_add_thread(&picks->catalog, slice, sample->thread);
        pick->stack = catalog_add_stack(&picks->catalog, slice, sample->stack);
    }
}

struct picks picks_choose(struct request *request, const struct filter *filter, uint64_t count) {
    struct picks picks = {
        catalog_make(DETAIL_NAME | DETAIL_UNKNOWN_MODULE | DETAIL_UNKNOWN_OFFSET | DETAIL_LINE),
        TABLE_OF(struct pick)};
    struct reservoir reservoir =
        reservoir_make(count, request->options->seed ?: clock_ns(CLOCK_REALTIME));
    EACH_SLICE (slice, &request->query, filter)
        EACH_SAMPLE (sample, slice) {
            uint64_t slot;
            picks.offered++;
            if (reservoir_offer(&reservoir, &slot))
                take(&picks, table_reach(&picks.rows, (uint32_t)slot), request, slice, sample);
        }
    table_sort(&picks.rows, compare_picks);
    return picks;
}

void picks_release(struct picks *picks) {
    EACH_ROW (struct pick, pick, &picks->rows)
        free(pick->json);
    table_release(&picks->rows);
    catalog_release(&picks->catalog);
}

static const char *innermost_frames(const struct catalog *catalog, uint32_t stack, bool lines,
                                    struct buffer *out) {
    buffer_clear(out);
    for (int i = 0; i < FRAMES_SHOWN && stack != 0; i++) {
        struct frame_view frame = catalog_frame(catalog, catalog_stacks(catalog)[stack].frame);
        buffer_put_text(out, i > 0 ? " < " : "");
        frame_put_label(out, frame);
        if (lines && frame.line > 0)
            buffer_printf(out, " (%s:%u)", path_base(frame.file), frame.line);
        stack = catalog_stacks(catalog)[stack].parent;
    }
    return buffer_text(out);
}

void picks_to_grid(const struct request *request, const struct picks *picks, struct grid *grid) {
    CLEANUP(buffer_release) struct buffer text = {0};
    bool hosts = request->query.archive.hosts.count > 1;
    grid_columns(grid, hosts ? "TIME|HOST" : "TIME");
    grid_columns(grid, ">CPU|>PID|>TID|COMM|FUNCTION < CALLERS");
    EACH_ROW (struct pick, pick, &picks->rows) {
        const struct chunk_thread *thread = &catalog_thread(&picks->catalog, pick->thread)->who;
        grid_cell(
            grid, "%s",
            pick->untimed
                ? "untimed"
                : clock_time(pick->anchor.time_ns, options_decimals(request->options, 6)).text);
        if (hosts)
            grid_cell(grid, "%s", pick->anchor.host);
        grid_cell(grid, "%u", pick->anchor.cpu);
        grid_cell(grid, "%u", thread->pid);
        grid_cell(grid, "%u", thread->tid);
        grid_cell(grid, "%s", name_or_unknown(catalog_string(&picks->catalog, thread->comm)));
        grid_cell(grid, "%s",
                  innermost_frames(&picks->catalog, pick->stack, request->options->lines, &text));
    }
}

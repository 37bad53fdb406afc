#include "client/view/commands/gaps.h"

#include "client/view/cli/clock.h"

#define WARNINGS_FOR_EACH_EVENT 3

const char *gap_phrase(const char *event, const struct gap *gap, struct buffer *out) {
    buffer_clear(out);
    buffer_printf(out, "%s %s (%s): %s", event, clock_span(gap->span).text,
                  units_duration(span_ns(gap->span)).text, gap_describe(gap).text);
    return buffer_text(out);
}

void gaps_warn(struct request *request, const struct filter *filter) {
    CLEANUP(unrecorded_release) struct table events = unrecorded_by_event(&request->query, filter);
    CLEANUP(buffer_release) struct buffer text = {0};
    fflush(stdout);
    EACH_ROW (struct event_gaps, row, &events) {
        uint32_t shown = MIN(row->gaps.count, WARNINGS_FOR_EACH_EVENT);
        for (uint32_t i = 0; i < shown; i++)
            complain("%s", gap_phrase(row->event.name, table_row(&row->gaps, i), &text));
        if (row->gaps.count > shown)
            complain("%s has %u more gaps, which `profview info` lists", row->event.name,
                     row->gaps.count - shown);
    }
}

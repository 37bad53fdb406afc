// `profview script`: every sample in time order, or those around one.
#include "client/view/cli/clock.h"
#include "client/view/cli/output.h"
#include "client/view/commands/commands.h"
#include "client/view/commands/gaps.h"
#include "client/view/commands/listing.h"
#include "client/view/query/context.h"
#include "client/view/query/merge.h"

static enum context_scope parse_scope(const char *text) {
    for (enum context_scope scope = 0; scope < CONTEXT_SCOPES; scope++)
        if (streq(text, context_scope_name(scope)))
            return scope;
    die(EXIT_USAGE, "--context takes thread, cpu or machine, not '%s'", text);
}

// With --context the filters pick the sample, and its context is shown whole. Without, they also
// apply to what is shown.
static void narrow_to_context(struct request *request, struct anchor *anchor) {
    const struct options *options = request->options;
    const struct archive *archive = &request->query.archive;
    enum context_scope scope = options->context ? parse_scope(options->context) : CONTEXT_MACHINE;
    struct span moment = options_moment(options->around, archive);
    if (!span_touches(moment, archive->span.start_ns, archive->span.end_ns))
        die(EXIT_FAILURE, "%s is outside the recording, which runs from %s to %s", options->around,
            clock_date(archive->span.start_ns).text, clock_date(archive->span.end_ns).text);
    if (!anchor_find(&request->query, &request->filter, moment.start_ns, anchor))
        die(EXIT_FAILURE, "no timed sample matches the filters");
    struct filter context = context_filter(*anchor, scope, options->window_ns ?: CONTEXT_WINDOW_NS);
    if (options->context) {
        context.kinds = request->filter.kinds;
        context.names[FILTER_EVENT] = request->filter.names[FILTER_EVENT];
        request->filter = context;
    } else {
        request->filter.span = span_intersect(request->filter.span, context.span);
    }
}

void command_script(struct request *request) {
    const struct options *options = request->options;
    struct anchor anchor = {.time_ns = -1};
    if (options->around)
        narrow_to_context(request, &anchor);
    else if (options->context || options->window_ns)
        die(EXIT_USAGE, "--context and --window need --around TIME");

    const struct listing listing = {
        .options = options, .query = &request->query, .debug = request->debug};
    CLEANUP(merge_release) struct merge merge = merge_start(&request->query, &request->filter);
    CLEANUP(buffer_release) struct buffer out = {0};
    output_begin();
    uint64_t count = 0;
    for (const struct chunk_sample *sample;
         count < (options->limit ?: NO_LIMIT) && (sample = merge_next(&merge)); count++) {
        if ((int64_t)sample->time_ns == anchor.time_ns && sample->cpu == anchor.cpu &&
            !options->json)
            print_styled(STYLE_ALERT, "# The nearest sample:\n");
        listing_put(&listing, merge.slice, sample, &out);
        print_buffer(&out);
    }
    if (count == 0)
        request_warn_empty(request);
    gaps_warn(request, &request->filter);
}

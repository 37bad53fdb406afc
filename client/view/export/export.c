#include "client/view/export/export.h"

#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"

#include <strings.h>

static const struct {
    const char *name;
    void (*write)(struct request *request);
    bool needs_file;
} formats[] = {
    {"folded", export_folded, false},  {"pprof", export_pprof, true}, {"perf", export_perf, true},
    {"firefox", export_firefox, true}, {"trace", export_trace, true},
};

void export_need_time(const struct slice *slice) {
    if (slice->chunk->stream.untimed)
        die(EXIT_FAILURE,
            "%s was recorded without times, which this format needs. Use folded or pprof",
            slice->chunk->stream.name);
}

void command_export(struct request *request) {
    const char *name = request->options->format ?: "folded";
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        if (strcasecmp(name, formats[i].name) != 0)
            continue;
        if (formats[i].needs_file && output_is_terminal())
            die(EXIT_USAGE, "the %s format is not for a terminal. Give -o FILE", name);
        formats[i].write(request);
        gaps_warn(request, &request->filter);
        return;
    }
    die(EXIT_USAGE, "--format takes folded, pprof, perf, firefox or trace, not '%s'", name);
}

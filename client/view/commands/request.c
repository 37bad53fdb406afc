// Opens a command's files, and words what all commands say of them.
#include "client/view/analysis/unrecorded.h"
#include "client/view/cli/clock.h"
#include "client/view/commands/commands.h"

#include <ctype.h>

void request_open(struct request *request, const struct options *options, char *const *paths,
                  size_t count) {
    request->options = options;
    bool lines = options->lines || keys_have(&options->sort, KEY_SRCLINE);
    request->debug = debug_files_new((struct debug_wishes){.folders = &options->debug_dirs,
                                                           .lines = lines,
                                                           .inline_calls = options->inline_calls,
                                                           .instructions = options->instructions});
    query_open(&request->query, paths, count, debug_files_namer(request->debug));
    clock_set_recording(request->query.archive.span);
    request->filter = options_filter(options, &request->query.archive);
    bool every_event = options->command == COMMAND_INFO || options->command == COMMAND_SCRIPT;
    query_choose_events(&request->query, &request->filter, !every_event, &request->event);
}

void request_release(struct request *request) {
    query_release(&request->query);
    debug_files_free(request->debug);
}

static bool weighs_time(const struct request *request) {
    return request->event.kind == STREAM_CPU || request->event.kind == STREAM_WAITS;
}

struct units_text request_weight(const struct request *request, uint64_t weight) {
    if (weighs_time(request) && !request->options->ns)
        return units_duration(weight);
    struct units_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 "%s", weight, weighs_time(request) ? " ns" : "");
    return out;
}

const char *request_weight_key(const struct request *request) {
    return request->event.kind == STREAM_CPU ? "cpu_ns"
           : weighs_time(request)            ? "wait_ns"
                                             : "events";
}

const char *request_weight_heading(const struct request *request) {
    return request->event.kind == STREAM_CPU ? ">CPU TIME"
           : weighs_time(request)            ? ">WAITED"
                                             : ">EVENTS";
}

const char *request_file_word(const struct request *request) {
    const char *path = request->options->files[0];
    bool safe = request->options->file_count == 1 && *path != '-';
    for (const char *at = path; *at; at++)
        safe &= isascii(*at) && (isalnum(*at) || strchr("/._-+:@,", *at));
    return safe ? path : "FILE";
}

void request_need_samples(const struct request *request) {
    if (request->event.kind > STREAM_EVENT)
        die(EXIT_USAGE,
            "this view shows waits and switches beside a sampled event. Leave out --event");
}

void request_warn_empty(struct request *request) {
    CLEANUP(coverage_release)
    struct coverage coverage = unrecorded_read_coverage(&request->query, &request->filter);
    if (coverage_ns(&coverage, request->filter.span) == 0)
        complain(
            "no sample matches: the event was not recorded there. `profview info` lists what was");
    else if (filter_is_narrow(&request->filter))
        complain("no sample matches the filters. `profview info` lists what was recorded");
    else
        complain("there are no samples of this event: it never fired, or the CPUs were idle, while "
                 "it was recorded");
}

// The command line.
#pragma once

#include "client/view/query/tally.h"

enum command {
    COMMAND_REPORT,
    COMMAND_INFO,
    COMMAND_SCRIPT,
    COMMAND_SAMPLES,
    COMMAND_WAITS,
    COMMAND_BROWSE,
    COMMAND_HTML,
    COMMAND_EXPORT,
    COMMAND_DIFF,
    COMMAND_VERIFY,
    COMMAND_COUNT,
};

#define NO_LIMIT UINT64_MAX

// A text is NULL, and a number 0, where its option was not given.
struct options {
    enum command command;
    char **files;
    size_t file_count;
    const char *output;
    bool json;
    bool no_pager;
    bool ns;
    struct filter filter; // Without its span and kinds, which depend on the files.
    const char *time;
    const char *baseline;
    uint64_t last_ns;
    struct key_list sort;
    uint64_t quantum_ns;
    uint64_t limit;
    bool total;
    bool callers;
    bool callees;
    const char *min_percent;
    uint64_t seed;
    const char *around;
    const char *context;
    uint64_t window_ns;
    bool list;
    const char *format;
    struct name_list debug_dirs;
    bool inline_calls;
    bool lines;
    bool instructions;
};

// Exits after --help, --version or a mistake.
void options_parse(struct options *options, int argc, char **argv);

// The span that the value of --time or --baseline means for these files. Exits on a mistake.
struct span options_span(const char *text, const struct archive *archive);
// The same for --around.
struct span options_moment(const char *text, const struct archive *archive);
// The filter with its span.
struct filter options_filter(const struct options *options, const struct archive *archive);

// Digits of a second to show.
static inline int options_decimals(const struct options *options, int usual) {
    return options->ns ? 9 : usual;
}

// The commands. Each prints on standard output, and exits if it can't do its work.
#pragma once

#include "client/view/cli/options.h"
#include "client/view/symbols/debug_files.h"

// What a command has to work on.
struct request {
    const struct options *options;
    struct debug_files *debug;
    struct query query;
    struct filter filter;
    struct chunk_stream event; // For commands about one event: which.
};

// Opens the files and settles the filter. The request must not move afterwards.
void request_open(struct request *request, const struct options *options, char *const *paths,
                  size_t count);
void request_release(struct request *request);

// "4.2 s" of CPU time or waiting, or a count of events.
struct units_text request_weight(const struct request *request, uint64_t weight);
// The name of a weight in JSON and in a heading.
const char *request_weight_key(const struct request *request);
const char *request_weight_heading(const struct request *request);
// For a command that is suggested: the file's name if that is safe to paste, or else "FILE".
const char *request_file_word(const struct request *request);
// Exits if --event names waits or switches.
void request_need_samples(const struct request *request);
// Says on standard error why there is nothing to show.
void request_warn_empty(struct request *request);

void command_report(struct request *request);
void command_info(struct request *request);
void command_script(struct request *request);
void command_samples(struct request *request);
void command_waits(struct request *request);
void command_browse(struct request *request);
void command_html(struct request *request);
void command_export(struct request *request);
// These two open the files themselves, and return the exit status.
int command_diff(const struct options *options);
int command_verify(const struct options *options);

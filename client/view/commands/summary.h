// The facts that open `info`, the report and the page: why, where, when, and what is missing.
#pragma once

#include "client/view/analysis/quality.h"
#include "client/view/commands/commands.h"
#include "client/view/query/notes.h"

#define SUMMARY_ALL_NOTES UINT32_MAX

// Lists at most MAX_NOTES marks, as many losses, and as many gaps of each event.
void summary_print(struct request *request, const struct notes *notes,
                   const struct quality *quality, uint64_t samples, uint32_t max_notes);
void summary_print_field(const char *label, const char *format, ...) PRINTF(2, 3);
void summary_to_json(struct request *request, const struct notes *notes,
                     const struct quality *quality, uint64_t samples, json_object **object);

// The files' distinct reasons, or their hosts, in OUT, which they replace.
const char *summary_reason(const struct archive *archive, struct buffer *out);
const char *summary_hosts(const struct archive *archive, struct buffer *out);

// Findings in words, alike in the report, the terminal view and the page. Each function replaces
// OUT and returns its text, which may hold control characters.
#pragma once

#include "client/view/analysis/overview.h"
#include "client/view/commands/commands.h"

// "redis-server (pid 812): 1.00 CPUs, usually 0.02".
const char *phrase_finding(const struct request *request, const struct overview *overview,
                           const struct finding *finding, struct buffer *out);
// "nginx (tid 31): sleeping on a file lock, 3 times".
const char *phrase_wait(const struct request *request, const struct catalog *catalog,
                        const struct wait_group *group, struct buffer *out);
const char *phrase_vital(const struct request *request, const struct vital_jump *jump,
                         struct buffer *out);
// A rate as "1.25 CPUs" or "300/s".
struct units_text phrase_rate(const struct request *request, double per_ns);

// Prints "main > work > leaf" on at most MAX_LINES lines, without recursion and start-up code. If
// it is longer, it keeps the frames nearest to the last one outside the kernel and to the
// KEY_DEPTH-th.
void print_stack(const struct catalog *catalog, uint32_t stack, uint32_t key_depth, unsigned indent,
                 unsigned max_lines);
// A wait group's two or three lines.
void print_wait_group(const struct request *request, const struct catalog *catalog,
                      const struct wait_group *group, unsigned max_stack_lines);

// One character for a value on a scale up to TOP. Zero is a space.
const char *spark(double value, double top);

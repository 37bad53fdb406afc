// An event to record, as written in perf's syntax.
#pragma once

#include "core/base/error.h"
#include "core/format/chunk.h"
#include "core/perf/tracepoint.h"

#define EVENT_MAX_TEXT_BYTES 1024
#define EVENT_MAX_STACK_BYTES 64000 // A record is under 64 KiB with all that it holds.

enum call_graph {
    CALL_GRAPH_DWARF,
    CALL_GRAPH_FP,
    CALL_GRAPH_NO
};

// A plain value, zeroed before it is filled, so it can be copied and compared as bytes.
struct event {
    char name[sizeof((struct chunk_stream){0}.name)];
    enum stream_kind kind;
    uint32_t type;
    uint64_t config[3];
    uint64_t period; // At most one of these two is set.
    uint64_t frequency;
    enum call_graph call_graph;
    uint32_t stack_bytes; // 0: the default.
    bool untimed;
    bool exclude_user;
    bool exclude_kernel;
    uint8_t precise;
    char tracepoint[128]; // "SYSTEM/NAME", or empty.
    char filter[EVENT_MAX_TEXT_BYTES];
};

// Where the names of PMUs and tracepoints are looked up.
struct event_catalog {
    int devices_fd; // /sys/bus/event_source/devices
    int tracefs_fd; // Negative errno if it can't be had.
};

void event_catalog_open(struct event_catalog *catalog, bool with_tracepoints);
void event_catalog_release(struct event_catalog *catalog);

// Parses one event, `NAME[/TERMS/][:MODIFIERS] [--filter EXPRESSION]`, and moves *TEXT past it and
// past a comma that follows.
int event_parse(const struct event_catalog *catalog, const char **text, struct event *event,
                struct error *error);

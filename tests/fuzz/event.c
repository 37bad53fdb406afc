// The value of Event=, against this machine's PMUs and, for root, its tracepoints.
#include "core/perf/event.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct event_catalog catalog;
    static bool is_open;
    if (!is_open)
        event_catalog_open(&catalog, true);
    is_open = true;
    CLEANUP(freep) char *text = strndup((const char *)data, size);
    for (const char *at = text; at && *at;) {
        const char *before = at;
        struct error error = {""};
        struct event event;
        if (event_parse(&catalog, &at, &event, &error) < 0) {
            REQUIRE(*error.text);
            break;
        }
        REQUIRE(at > before && (event.period == 0 || event.frequency == 0));
        REQUIRE(memchr(event.name, 0, sizeof event.name));
        REQUIRE(memchr(event.filter, 0, sizeof event.filter));
        REQUIRE(event.stack_bytes <= EVENT_MAX_STACK_BYTES && !strstr(event.tracepoint, "../"));
    }
    return 0;
}

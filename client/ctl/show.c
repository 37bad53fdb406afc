#include "client/ctl/show.h"

#include "core/base/text.h"
#include "core/base/units.h"

#include <inttypes.h>

static uint64_t number(json_object *object, const char *key) {
    return (uint64_t)json_get_int(object, key);
}

void show_path(json_object *reply) {
    puts(json_get_text(reply, "path"));
}

static void show_snapshot(json_object *snapshot) {
    char date[32] = "";
    struct tm fields;
    if (localtime_r(&(time_t){(time_t)(number(snapshot, "time_ns") / NS_PER_SEC)}, &fields))
        strftime(date, sizeof date, "%F %T", &fields);
    printf("%s  %10s  ", date, units_size(number(snapshot, "bytes")).text);
    text_print(stdout, json_get_text(snapshot, "path"));
    fputs("  ", stdout);
    text_print(stdout, json_get_text(snapshot, "reason"));
    putchar('\n');
}

static void show_event(json_object *event) {
    fputs("   Event: ", stdout);
    text_print(stdout, json_get_text(event, "name"));
    if (number(event, "frequency") > 0)
        printf(" at %" PRIu64 " Hz", number(event, "frequency"));
    else if (number(event, "period") > 1)
        printf(", 1 in %" PRIu64, number(event, "period"));
    printf(" on %" PRIu64 " CPUs, rings of %s\n", number(event, "cpus"),
           units_size(number(event, "ring_bytes")).text);
}

static void show_waits(json_object *waits) {
    if (json_get_bool(waits, "enabled")) {
        printf("   Waits: %s or longer, %" PRIu64 " left out\n",
               units_duration(number(waits, "threshold_ns")).text, number(waits, "left_out"));
        return;
    }
    fputs("   Waits: off: ", stdout);
    text_print(stdout, json_get_text(waits, "why"));
    putchar('\n');
}

void show_status(json_object *reply) {
    json_object *events = json_get(reply, "events", json_type_array);
    json_object *last = json_get(reply, "last_snapshot", json_type_object);
    printf("   State: %s (pid %" PRIu64 ")\n",
           json_get_bool(reply, "recording") ? "recording" : "NOT recording", number(reply, "pid"));
    for (size_t i = 0; i < json_length(events); i++)
        show_event(json_object_array_get_idx(events, i));
    show_waits(json_get(reply, "waits", json_type_object));
    printf(" History: %s of %s, %" PRIu64 " samples, %s of %s\n",
           units_duration(number(reply, "history_ns")).text,
           units_duration(number(reply, "history_limit_ns")).text, number(reply, "samples"),
           units_size(number(reply, "history_bytes")).text,
           units_size(number(reply, "history_limit_bytes")).text);
    printf("    Lost: %" PRIu64 " samples\n", number(reply, "lost_samples"));
    fputs("Snapshot: ", stdout);
    if (last)
        show_snapshot(last);
    else
        puts("none yet");
}

void show_list(json_object *reply) {
    json_object *snapshots = json_get(reply, "snapshots", json_type_array);
    for (size_t i = 0; i < json_length(snapshots); i++)
        show_snapshot(json_object_array_get_idx(snapshots, i));
}

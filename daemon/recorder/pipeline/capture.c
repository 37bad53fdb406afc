#include "daemon/recorder/pipeline/capture.h"

#include "core/base/text.h"
#include "daemon/recorder/harvest/harvest.h"

#include <fcntl.h>
#include <sys/utsname.h>

void capture_release(struct capture *capture) {
    buffer_release(&capture->chunks);
    json_object_put(TAKE(capture->header));
}

static void describe_host(json_object **header) {
    CLEANUP(buffer_release) struct buffer boot_id = {0};
    struct utsname names;
    uname(&names);
    json_set_text(header, "program", "profd " PROFD_VERSION);
    json_set_text(header, "host", names.nodename);
    json_set_text(header, "kernel", names.release);
    json_set_text(header, "architecture", names.machine);
    if (buffer_read_file(&boot_id, AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB) == 0)
        json_set_text(header, "boot_id", text_trim((char *)boot_id.data));
    json_set_int(header, "cpus", sysconf(_SC_NPROCESSORS_ONLN));
}

static json_object *describe_source(const struct source *source, uint64_t start_ns, uint64_t end_ns,
                                    int64_t offset_ns) {
    static const char *const kinds[] = {[STREAM_CPU] = "cpu",
                                        [STREAM_EVENT] = "event",
                                        [STREAM_WAITS] = "waits",
                                        [STREAM_SWITCHES] = "switches"};
    json_object *event = json_object_new_object(), *cpus = json_object_new_array();
    for (int cpu = 0; cpu < source->cpu_limit; cpu++) {
        uint64_t first_ns = MAX(start_ns, source->cpus[cpu].first_ns);
        uint64_t last_ns = source->cpus[cpu].offline_ns ?: end_ns;
        if (last_ns < first_ns)
            continue;
        json_object *span = json_object_new_object();
        json_set_int(&span, "cpu", cpu);
        json_set_int(&span, "start_ns", (int64_t)first_ns + offset_ns);
        json_set_int(&span, "end_ns", (int64_t)last_ns + offset_ns);
        json_push(&cpus, span);
    }
    json_set_text(&event, "name", source->event.name);
    json_set_text(&event, "kind", kinds[source->event.kind]);
    json_set_bool(&event, "timed", !source->event.untimed);
    json_set(&event, "cpus", cpus);
    return event;
}

void capture_fill(struct capture *capture, const struct harvest *harvest,
                  const struct history *history) {
    uint64_t end_ns = capture->end_ns, start_ns = end_ns;
    uint64_t since_ns = MAX(capture->since_ns, end_ns - MIN(end_ns, history->limits.age_ns));
    int64_t offset_ns = history->wall_offset_ns;
    json_object *header = json_object_new_object(), *events = json_object_new_array();
    describe_host(&header);
    for (size_t i = 0; i < harvest->source_count; i++) {
        const struct source *source = harvest->sources[i];
        uint64_t first_ns = MAX(
            since_ns, source->stream ? history_start_ns(history, source->stream, end_ns) : end_ns);
        json_push(&events, describe_source(source, first_ns, end_ns, offset_ns));
        start_ns = MIN(start_ns, first_ns);
    }
    // An event that a reload has removed still has its history.
    for (const struct history_stream *stream = history->streams->next; stream;
         stream = stream->next)
        if (history_samples(stream) > 0)
            start_ns = MIN(start_ns, MAX(since_ns, history_start_ns(history, stream, end_ns)));
    json_set_int(&header, "start_ns",
                 (int64_t)start_ns + history_wall_offset_at(history, start_ns));
    json_set_int(&header, "end_ns", (int64_t)end_ns + offset_ns);
    json_set_int(&header, "pause_us", (int64_t)howmany(capture->pause_ns, NS_PER_US));
    json_set(&header, "events", events);
    json_set(&header, "waits", waits_describe(&harvest->waits));
    capture->header = header;
    // A chunk that is cut at the age limit would be a new block every time.
    since_ns = capture->peeked ? 0 : since_ns;
    capture->status = header ? history_export(history, since_ns, &capture->chunks) : -ENOMEM;
}

#include "daemon/recorder/pipeline/header.h"

#include "core/base/text.h"

#include <fcntl.h>
#include <sys/utsname.h>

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

// From START_NS to when this feed began, an earlier one of the same event has recorded every CPU
// that this one began with.
static json_object *describe_cpus(const struct header_facts *facts, const struct feed *feed,
                                  uint64_t start_ns) {
    json_object *cpus = json_object_new_array();
    for (int cpu = 0; cpu < feed->cpu_limit; cpu++) {
        uint64_t first_ns = feed->cpus[cpu].first_ns;
        uint64_t offline_ns = feed->cpus[cpu].offline_ns;
        if (first_ns == 0)
            continue;
        first_ns = first_ns <= feed->started_ns ? start_ns : MAX(start_ns, first_ns);
        uint64_t last_ns = offline_ns != 0 ? offline_ns : facts->end_ns;
        if (last_ns < first_ns)
            continue;
        json_object *span = json_object_new_object();
        json_set_int(&span, "cpu", cpu);
        json_set_int(&span, "start_ns",
                     (int64_t)first_ns + history_wall_offset_at(facts->history, first_ns));
        json_set_int(&span, "end_ns", (int64_t)last_ns + facts->history->wall_offset_ns);
        json_push(&cpus, span);
    }
    return cpus;
}

static json_object *describe_feed(const struct header_facts *facts, const struct feed *feed,
                                  uint64_t start_ns) {
    static const char *const kinds[] = {[STREAM_CPU] = "cpu",
                                        [STREAM_EVENT] = "event",
                                        [STREAM_WAITS] = "waits",
                                        [STREAM_SWITCHES] = "switches"};
    json_object *event = json_object_new_object();
    json_set_text(&event, "name", feed->event.name);
    json_set_text(&event, "kind", kinds[feed->event.kind]);
    json_set_bool(&event, "timed", !feed->event.untimed);
    json_set(&event, "cpus", describe_cpus(facts, feed, start_ns));
    return event;
}

static uint64_t start_of(const struct header_facts *facts, const struct history_stream *stream) {
    if (!stream)
        return facts->end_ns;
    uint64_t start_ns = history_start_ns(facts->history, stream, facts->end_ns);
    return MIN(MAX(facts->since_ns, start_ns), facts->end_ns);
}

json_object *header_describe(const struct header_facts *facts) {
    const struct history *history = facts->history;
    json_object *header = json_object_new_object();
    json_object *events = json_object_new_array();
    uint64_t start_ns = facts->end_ns;
    for (size_t i = 0; i < facts->writer_count; i++) {
        const struct chunk_writer *writer = &facts->writers[i];
        json_push(&events, describe_feed(facts, writer->feed, start_of(facts, writer->stream)));
    }
    // That includes events that a reload has removed, which still have their history.
    for (const struct history_stream *stream = history->streams->next; stream;
         stream = stream->next)
        start_ns = MIN(start_ns, start_of(facts, stream));
    describe_host(&header);
    json_set_int(&header, "start_ns",
                 (int64_t)start_ns + history_wall_offset_at(history, start_ns));
    json_set_int(&header, "end_ns", (int64_t)facts->end_ns + history->wall_offset_ns);
    json_set_int(&header, "pause_us", (int64_t)howmany(facts->pause_ns, NS_PER_US));
    json_set(&header, "events", events);
    for (size_t i = 0; i < facts->sources->count; i++) {
        struct source *source = facts->sources->sources[i];
        if (source->type->describe)
            source->type->describe(source, &header);
    }
    return header;
}

#include "client/view/commands/summary.h"

#include "client/view/analysis/over_budget.h"
#include "client/view/cli/clock.h"
#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"

#include <stdarg.h>

#define NAMES_SHOWN 3

static const char *join_some(const struct strings *names, const char *separator,
                             struct buffer *out) {
    buffer_clear(out);
    for (uint32_t i = 0; i < MIN(names->count, NAMES_SHOWN); i++)
        buffer_printf(out, "%s%s", i > 0 ? separator : "", strings_get(names, i));
    if (names->count > NAMES_SHOWN)
        buffer_printf(out, " and %u more", names->count - NAMES_SHOWN);
    return buffer_text(out);
}

const char *summary_reason(const struct archive *archive, struct buffer *out) {
    CLEANUP(strings_release) struct strings reasons = {0};
    EACH_ROW (struct source, source, &archive->sources)
        if (*source->reason)
            must(strings_intern(&reasons, source->reason));
    return join_some(&reasons, "; ", out);
}

const char *summary_hosts(const struct archive *archive, struct buffer *out) {
    return join_some(&archive->host_names, ", ", out);
}

void summary_print_field(const char *label, const char *format, ...) {
    CLEANUP(freep) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    must(vasprintf(&text, format, arguments));
    va_end(arguments);
    print_styled(STYLE_HEADING, "%-9s", label);
    print("%s\n", text);
}

static void print_notes(const struct request *request, const struct notes *notes, bool marks,
                        uint32_t max_notes) {
    const struct archive *archive = &request->query.archive;
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(table_release) struct table chosen = TABLE_OF(struct note);
    EACH_ROW (struct note, note, &notes->rows)
        // Routine waits are left out all the time, so they have one line for them all.
        if ((note->kind == NOTE_MARK) == marks &&
            !streq(notes_string(notes, note->key), LOSS_OF_WAITS))
            must(table_append(&chosen, note));
    const char *label = marks ? "Marks" : "Losses";
    uint32_t first = chosen.count - MIN(chosen.count, max_notes);
    if (first > 0)
        summary_print_field(label, "%u earlier, which `profview info` lists, and:", first);
    for (uint32_t i = first; i < chosen.count; i++) {
        const struct note *note = table_row(&chosen, i);
        bool several = archive->hosts.count > 1;
        summary_print_field(
            i == 0 ? label : "", "%s  %s%s%s",
            clock_time(note->span.start_ns, options_decimals(request->options, 3)).text,
            several ? archive_host_name(archive, note->host) : "", several ? ": " : "",
            note_describe(notes, note, &text));
    }
}

static void print_span(const char *label, struct span span) {
    struct units_text from = clock_date(span.start_ns), to = clock_date(span.end_ns);
    const int date_length = (int)strlen("2000-01-01 ");
    bool same_day = strncmp(from.text, to.text, (size_t)date_length) == 0;
    const size_t zone_at = strlen("2000-01-01 00:00:00");
    if (streq(from.text + zone_at, to.text + zone_at))
        from.text[zone_at] = 0;
    summary_print_field(label, "%s to %s (%s)", from.text, to.text + (same_day ? date_length : 0),
                        units_duration(span_ns(span)).text);
}

static void print_problems(const struct archive *archive, const struct notes *notes,
                           uint32_t max_notes) {
    const char *waits_off = NULL;
    uint32_t damaged = 0;
    EACH_ROW (struct source, source, &archive->sources) {
        waits_off = waits_off ?: source->waits_off;
        if (source->damage && damaged++ < max_notes)
            summary_print_field("Damage", "%s: %s", source->path, source->damage);
    }
    if (damaged > max_notes)
        summary_print_field("Damage", "in %u more files", damaged - max_notes);
    if (archive->refused > 0)
        summary_print_field("Damage", "%u file%s could not be read", archive->refused,
                            plural(archive->refused));
    uint64_t left_out = notes_lost(notes, LOSS_OF_WAITS);
    if (waits_off)
        summary_print_field("Waits", "not recorded: %s", waits_off);
    else if (left_out > 0)
        summary_print_field("Waits", "%" PRIu64 " left out by the recorder", left_out);
}

static struct table read_gaps(struct request *request) {
    const struct filter all_events = filter_for_all_events(&request->filter);
    return unrecorded_by_event(&request->query, &all_events);
}

static void print_gaps(struct request *request, uint32_t max_notes) {
    CLEANUP(unrecorded_release) struct table events = read_gaps(request);
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *label = "Gaps";
    EACH_ROW (struct event_gaps, row, &events) {
        uint32_t shown = MIN(row->gaps.count, max_notes);
        for (uint32_t i = 0; i < shown; i++) {
            summary_print_field(label, "%s",
                                gap_phrase(row->event.name, table_row(&row->gaps, i), &text));
            label = "";
        }
        if (row->gaps.count > shown)
            summary_print_field(label, "and %u more, which `profview info` lists",
                                row->gaps.count - shown);
    }
}

// One line for them all, or with LISTS_ALL a line for each, with its time.
static void print_overruns(struct request *request, bool lists_all) {
    const struct archive *archive = &request->query.archive;
    CLEANUP(overruns_release)
    struct overruns overruns = overruns_read(&request->query, &request->filter);
    CLEANUP(buffer_release) struct buffer line = {0}, text = {0};
    uint32_t count = overruns.rows.count;
    for (uint32_t i = 0; i < (lists_all ? count : MIN(count, 1)); i++) {
        const struct overrun *row = table_row(&overruns.rows, i);
        buffer_clear(&line);
        if (lists_all)
            buffer_printf(&line, "%s  ", clock_span(row->span).text);
        if (archive->hosts.count > 1)
            buffer_printf(&line, "%s: ", archive_host_name(archive, row->host));
        buffer_printf(&line, "exceeded by %s", overrun_describe(&overruns, row, &text));
        if (!lists_all && count > 1)
            buffer_printf(&line, "; and %u more", count - 1);
        summary_print_field(i == 0 ? "Budget" : "", "%s", buffer_text(&line));
    }
}

void summary_print(struct request *request, const struct notes *notes,
                   const struct quality *quality, uint64_t samples, uint32_t max_notes) {
    const struct archive *archive = &request->query.archive;
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *reason = summary_reason(archive, &text);
    summary_print_field(
        "Reason", "%s (triggered at %s)", *reason ? reason : "none given",
        clock_time(archive->trigger_ns, options_decimals(request->options, 3)).text);
    summary_hosts(archive, &text);
    uint32_t cpus = archive_host(archive, 0)->cpus;
    if (archive->hosts.count == 1 && cpus > 0)
        buffer_printf(&text, ", %u CPU%s", cpus, plural(cpus));
    if (archive->sources.count > 1)
        buffer_printf(&text, " (%u files)", archive->sources.count);
    summary_print_field(archive->hosts.count > 1 ? "Hosts" : "Host", "%s", buffer_text(&text));
    print_span("Span", archive->span);
    struct span window = query_window(&request->query, &request->filter);
    if (span_ns(window) < span_ns(archive->span) && span_ns(window) > 0)
        summary_print_field("Window", "%s (%s)", clock_span(window).text,
                            units_duration(span_ns(window)).text);
    summary_print_field("Samples", "%" PRIu64 "%s, %" PRIu64 " lost; stacks %s", samples,
                        filter_is_narrow(&request->filter) ? " match the filters" : "",
                        notes_lost(notes, NULL), quality_describe(quality).text);
    print_gaps(request, max_notes);
    print_notes(request, notes, true, max_notes);
    print_notes(request, notes, false, max_notes);
    print_overruns(request, max_notes == SUMMARY_ALL_NOTES);
    print_problems(archive, notes, max_notes);
}

static json_object *files_json(const struct archive *archive) {
    json_object *list = json_object_new_array();
    EACH_ROW (struct source, source, &archive->sources) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "path", source->path);
        json_set_text(&item, "host", archive_host_name(archive, source->host));
        json_set_text(&item, "reason", source->reason);
        json_set_span(&item, source->span);
        json_set_int(&item, "bytes", (int64_t)source->bytes);
        if (source->damage)
            json_set_text(&item, "damage", source->damage);
        if (source->waits_off)
            json_set_text(&item, "waits_off", source->waits_off);
        json_push(&list, item);
    }
    return list;
}

static json_object *coverage_json(struct request *request) {
    CLEANUP(unrecorded_release) struct table events = read_gaps(request);
    json_object *list = json_object_new_array();
    EACH_ROW (struct event_gaps, row, &events) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "event", row->event.name);
        unrecorded_to_json(row->recorded_ns, &row->gaps, &item);
        json_push(&list, item);
    }
    return list;
}

void summary_to_json(struct request *request, const struct notes *notes,
                     const struct quality *quality, uint64_t samples, json_object **object) {
    const struct archive *archive = &request->query.archive;
    CLEANUP(buffer_release) struct buffer text = {0};
    int64_t pause_us = 0;
    bool intact = archive->refused == 0;
    EACH_ROW (struct source, source, &archive->sources) {
        pause_us = MAX(pause_us, source->pause_us);
        intact &= !source->damage;
    }
    json_set_text(object, "reason", summary_reason(archive, &text));
    json_set_text(object, "host", summary_hosts(archive, &text));
    json_set_span(object, archive->span);
    json_set_int(object, "trigger_ns", archive->trigger_ns);
    json_set_int(object, "pause_us", pause_us);
    json_set_int(object, "samples", (int64_t)samples);
    json_set_int(object, "lost_samples", (int64_t)notes_lost(notes, NULL));
    json_set_int(object, "waits_left_out", (int64_t)notes_lost(notes, LOSS_OF_WAITS));
    json_set_bool(object, "intact", intact);
    json_set(object, "files", files_json(archive));
    json_set(object, "coverage", coverage_json(request));
    CLEANUP(overruns_release)
    struct overruns overruns = overruns_read(&request->query, &request->filter);
    json_set(object, "over_budget", overruns_json(&overruns, archive));
    notes_to_json(notes, archive, object);
    quality_to_json(quality, object);
}

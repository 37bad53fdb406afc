#include "client/view/analysis/over_budget.h"

#include "client/view/query/notes.h"

static void add_note(struct overruns *overruns, const struct notes *notes,
                     const struct note *note) {
    const char *text = notes_string(notes, note->text);
    CLEANUP(json_object_putp) json_object *tenant = json_parse_object(text, strlen(text));
    if (!tenant && errno == ENOMEM)
        die_for_memory();
    int64_t uid = json_get(tenant, "uid", json_type_int) ? json_get_int(tenant, "uid") : -1;
    struct overrun key = {
        .host = note->host,
        .budget = must(strings_intern(&overruns->strings, notes_string(notes, note->key))),
        .uid = uid >= 0 && uid < CHUNK_UNKNOWN_UID ? (uint32_t)uid : CHUNK_UNKNOWN_UID,
        .cgroup = must(strings_intern(&overruns->strings, json_get_text(tenant, "cgroup"))),
        .span = note->span,
    };
    struct overrun *row = table_upsert(&overruns->rows, &key);
    if (note->span.end_ns >= row->span.end_ns)
        row->process = must(strings_intern(&overruns->strings, json_get_text(tenant, "process")));
    row->span = span_join(row->span, note->span);
    row->count = MIN(row->count + MAX(note->value, 0), TIME_MAX_NS);
}

static int compare_overruns(const void *left, const void *right) {
    const struct overrun *a = left, *b = right;
    return a->count != b->count ? COMPARE(b->count, a->count)
                                : COMPARE(a->span.start_ns, b->span.start_ns);
}

struct overruns overruns_read(struct query *query, const struct filter *filter) {
    struct overruns overruns = {.rows = TABLE_KEYED(struct overrun, span)};
    CLEANUP(notes_release)
    struct notes notes = notes_read(query, filter, 1U << NOTE_OVER_BUDGET, ALL_HOSTS);
    EACH_ROW (struct note, note, &notes.rows)
        add_note(&overruns, &notes, note);
    table_sort(&overruns.rows, compare_overruns);
    return overruns;
}

void overruns_release(struct overruns *overruns) {
    table_release(&overruns->rows);
    strings_release(&overruns->strings);
}

const char *overrun_describe(const struct overruns *overruns, const struct overrun *overrun,
                             struct buffer *out) {
    const char *cgroup = strings_get(&overruns->strings, overrun->cgroup);
    buffer_clear(out);
    buffer_printf(out, "%s (uid ",
                  name_or_unknown(strings_get(&overruns->strings, overrun->process)));
    if (overrun->uid == CHUNK_UNKNOWN_UID)
        buffer_put_text(out, "unknown");
    else
        buffer_put_number(out, overrun->uid);
    buffer_printf(out, "%s%s): %s, refused %" PRId64 " time%s", *cgroup ? ", " : "", cgroup,
                  strings_get(&overruns->strings, overrun->budget), overrun->count,
                  plural((uint64_t)overrun->count));
    return buffer_text(out);
}

json_object *overruns_json(const struct overruns *overruns, const struct archive *archive) {
    CLEANUP(buffer_release) struct buffer text = {0};
    json_object *list = json_object_new_array();
    EACH_ROW (struct overrun, row, &overruns->rows) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "host", archive_host_name(archive, row->host));
        json_set_text(&item, "budget", strings_get(&overruns->strings, row->budget));
        if (row->uid == CHUNK_UNKNOWN_UID)
            json_set_null(&item, "uid");
        else
            json_set_int(&item, "uid", row->uid);
        json_set_text(&item, "cgroup", strings_get(&overruns->strings, row->cgroup));
        json_set_text(&item, "process", strings_get(&overruns->strings, row->process));
        json_set_int(&item, "count", row->count);
        json_set_span(&item, row->span);
        json_set_text(&item, "text", overrun_describe(overruns, row, &text));
        json_push(&list, item);
    }
    return list;
}

// The first screen as JSON, which is also what the page is drawn from.
#include "client/view/commands/first_screen.h"

#include "client/view/analysis/columns.h"
#include "client/view/analysis/unrecorded.h"
#include "client/view/commands/summary.h"

static json_object *findings_json(const struct request *request, const struct overview *overview,
                                  const struct findings *findings) {
    const struct catalog *catalog = &overview->activity.catalog;
    CLEANUP(buffer_release) struct buffer text = {0};
    bool is_cpu = request->event.kind == STREAM_CPU;
    double scale = is_cpu ? 1 : NS_PER_SEC;
    json_object *list = json_object_new_array();
    for (const struct finding *finding = findings->items;
         finding < findings->items + findings->count; finding++) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "host", archive_host_name(&request->query.archive, finding->host));
        json_set_span(&item, finding->span);
        json_set_int(&item, "duration_ns", (int64_t)span_ns(finding->span));
        json_set_text(&item, "process", catalog_string(catalog, finding->process));
        json_set_int(&item, "pid", finding->pid);
        json_set_int(&item, "pids", finding->pids);
        json_set_text(&item, "unit", catalog_string(catalog, finding->unit));
        if (finding->frame == WHOLE_PROCESS)
            json_set_null(&item, "function");
        else
            json_set_text(&item, "function", catalog_label(catalog, finding->frame, &text));
        json_set_real(&item, is_cpu ? "cpus" : "per_second", finding->rate * scale);
        json_set_real(&item, is_cpu ? "usual_cpus" : "usual_per_second",
                      finding->usual_rate * scale);
        json_set_real(&item, "kernel_share", finding->kernel_share);
        json_set_int(&item, "repeats", finding->repeats);
        json_set_real(&item, "score", finding->score);
        json_set_text(&item, "text", phrase_finding(request, overview, finding, &text));
        json_set(&item, "stack", catalog_stack_json(catalog, finding->stack));
        json_push(&list, item);
    }
    return list;
}

static json_object *stalls_json(const struct request *request, const struct overview *overview) {
    const struct waits *waits = &overview->waits;
    CLEANUP(buffer_release) struct buffer text = {0};
    json_object *list = json_object_new_array();
    for (uint32_t i = 0; i < overview->stall_count; i++) {
        const struct wait_group *group = overview->stalls[i];
        json_object *item = wait_json(&waits->catalog, &group->longest);
        json_set_int(&item, "count", (int64_t)group->count);
        json_set_text(&item, "text", phrase_wait(request, &waits->catalog, group, &text));
        json_push(&list, item);
    }
    return list;
}

static json_object *vitals_json(const struct request *request, const struct table *jumps) {
    CLEANUP(buffer_release) struct buffer text = {0};
    json_object *list = json_object_new_array();
    EACH_ROW (struct vital_jump, jump, jumps) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "host", archive_host_name(&request->query.archive, jump->host));
        json_set_text(&item, "key", jump->sign->key);
        json_set_span(&item, jump->span);
        json_set_int(&item, "extreme", jump->extreme);
        json_set_int(&item, "usual", jump->usual);
        json_set_text(&item, "text", phrase_vital(request, jump, &text));
        json_push(&list, item);
    }
    return list;
}

// The rows of TABLE start with a struct usage.
static json_object *usages_json(const struct activity *activity, const struct table *table) {
    json_object *list = json_object_new_array();
    for (uint32_t i = 0; i < MIN(table->count, OVERVIEW_TOP); i++) {
        const struct usage *usage = table_row(table, i);
        json_object *item = json_object_new_object();
        json_set_text(&item, "name", catalog_string(&activity->catalog, usage->name));
        json_set_int(&item, "samples", (int64_t)usage->samples);
        json_set_real(&item, "share", ratio(usage->weight, activity->all.usage.weight));
        json_push(&list, item);
    }
    return list;
}

static json_object *functions_json(const struct overview *overview) {
    const struct activity *activity = &overview->activity;
    CLEANUP(buffer_release) struct buffer text = {0};
    json_object *list = json_object_new_array();
    for (uint32_t i = 0; i < overview->function_count; i++) {
        const struct feature *feature = overview->functions[i];
        json_object *item = json_object_new_object();
        json_set_text(&item, "process", catalog_string(&activity->catalog, feature->process));
        json_set_text(&item, "module", catalog_frame(&activity->catalog, feature->frame).module);
        json_set_text(&item, "symbol", catalog_label(&activity->catalog, feature->frame, &text));
        json_set_real(&item, "self_share", ratio(feature->self, activity->all.usage.weight));
        json_set_real(&item, "total_share", ratio(feature->total, activity->all.usage.weight));
        json_push(&list, item);
    }
    return list;
}

static void set_timeline(const struct overview *overview, json_object **object) {
    const struct activity *activity = &overview->activity;
    struct columns columns = columns_make(&overview->coverage, activity->window, activity->columns);
    json_object *weights = json_object_new_array(), *shares = json_object_new_array();
    for (uint32_t i = 0; i < columns.count && !activity->untimed; i++) {
        if (columns.records[i] != COLUMN_UNRECORDED)
            json_push(&weights, json_object_new_uint64(activity->all.timeline[i]));
        else if (json_object_array_add(must_have(weights), NULL) < 0)
            die_for_memory();
        json_push(&shares, json_new_real(columns.shares[i]));
    }
    json_set(object, "timeline", weights);
    json_set(object, "timeline_recorded", shares);
}

json_object *first_screen_json(struct request *request, const struct overview *overview) {
    const struct activity *activity = &overview->activity;
    CLEANUP(table_release)
    struct table gaps = unrecorded_gaps(&overview->coverage, activity->window);
    json_object *object = json_object_new_object();
    summary_to_json(request, &overview->notes, &overview->quality, activity->all.usage.samples,
                    &object);
    json_set(&object, "changes", findings_json(request, overview, &overview->changes));
    json_set(&object, "odd_hosts", findings_json(request, overview, &overview->odd_hosts));
    json_set(&object, "stalls", stalls_json(request, overview));
    json_set(&object, "vital_jumps", vitals_json(request, &overview->vital_jumps));
    unrecorded_to_json(coverage_ns(&overview->coverage, activity->window), &gaps, &object);
    set_timeline(overview, &object);
    json_set(&object, "units", usages_json(activity, &activity->units));
    json_set(&object, "processes", usages_json(activity, &activity->processes));
    json_set(&object, "functions", functions_json(overview));
    return object;
}

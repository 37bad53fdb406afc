// `profview info`: what the files hold and lack, from one pass over their samples.
#include "client/view/analysis/quality.h"
#include "client/view/analysis/unrecorded.h"
#include "client/view/cli/clock.h"
#include "client/view/cli/grid.h"
#include "client/view/cli/output.h"
#include "client/view/commands/commands.h"
#include "client/view/commands/summary.h"

// The text lists this many of each thing. JSON has them all.
#define SHOWN 10

struct process_row {
    uint32_t host, pid, uid, name, executable, cgroup, unit, container;
    uint64_t samples;
};

struct module_row {
    uint32_t path, build_id;
    uint64_t samples; // Whose innermost frame is in it.
};

struct event_row {
    uint64_t name;
    uint64_t samples;
};

struct inventory {
    struct catalog catalog;
    struct quality quality;
    struct notes notes;
    struct table processes;
    struct table modules;
    struct table events;
    uint64_t samples;
};

static void inventory_release(struct inventory *inventory) {
    catalog_release(&inventory->catalog);
    quality_release(&inventory->quality);
    notes_release(&inventory->notes);
    table_release(&inventory->processes);
    table_release(&inventory->modules);
    table_release(&inventory->events);
}

static void add_processes(struct inventory *inventory, const struct slice *slice) {
    struct catalog *catalog = &inventory->catalog;
    uint32_t count = chunk_count(slice->chunk, CHUNK_THREADS);
    CLEANUP(freep) uint32_t *samples = NEW_ARRAY(uint32_t, count);
    EACH_SAMPLE (sample, slice)
        samples[sample->thread]++;
    for (uint32_t i = 0; i < count; i++) {
        if (samples[i] == 0)
            continue;
        const struct catalog_thread *thread =
            catalog_thread(catalog, catalog_add_thread(catalog, slice, i));
        const struct chunk_thread *who = &thread->who;
        struct process_row key = {thread->host,    who->pid,    who->uid,  who->process,
                                  who->executable, who->cgroup, who->unit, who->container};
        ((struct process_row *)table_upsert(&inventory->processes, &key))->samples += samples[i];
    }
}

static void add_modules(struct inventory *inventory, const struct slice *slice) {
    const struct chunk *chunk = slice->chunk;
    uint32_t count = chunk_count(chunk, CHUNK_MODULES);
    CLEANUP(freep) uint32_t *samples = NEW_ARRAY(uint32_t, count);
    EACH_SAMPLE (sample, slice)
        samples[chunk_frames(chunk)[chunk_stacks(chunk)[sample->stack].frame].module]++;
    for (uint32_t i = 1; i < count; i++) {
        const struct chunk_module *module = &chunk_modules(chunk)[i];
        if (module->kind == MODULE_NONE || module->kind == MODULE_TRUNCATED)
            continue;
        struct module_row key = {catalog_add_string(&inventory->catalog, slice, module->path),
                                 catalog_add_string(&inventory->catalog, slice, module->build_id)};
        ((struct module_row *)table_upsert(&inventory->modules, &key))->samples += samples[i];
    }
}

static int compare_processes(const void *left, const void *right) {
    const struct process_row *a = left, *b = right;
    return COMPARE(b->samples, a->samples) ?: COMPARE(a->pid, b->pid);
}

static int compare_modules(const void *left, const void *right) {
    const struct module_row *a = left, *b = right;
    return COMPARE(b->samples, a->samples);
}

static struct inventory take_inventory(struct request *request) {
    struct inventory inventory = {
        .catalog = catalog_make(0),
        .quality = quality_make(),
        .notes = notes_read(&request->query, &request->filter, NOTES_OF_EVENTS, ALL_HOSTS),
        .processes = TABLE_KEYED(struct process_row, samples),
        .modules = TABLE_KEYED(struct module_row, samples),
        .events = TABLE_KEYED(struct event_row, samples),
    };
    EACH_SLICE (slice, &request->query, &request->filter) {
        uint32_t count = chunk_count(slice->chunk, CHUNK_SAMPLES);
        struct event_row key = {catalog_add_text(&inventory.catalog, slice->chunk->stream.name)};
        ((struct event_row *)table_upsert(&inventory.events, &key))->samples += count;
        inventory.samples += count;
        quality_add(&inventory.quality, slice);
        add_processes(&inventory, slice);
        add_modules(&inventory, slice);
    }
    quality_finish(&inventory.quality);
    table_sort(&inventory.processes, compare_processes);
    table_sort(&inventory.modules, compare_modules);
    return inventory;
}

static json_object *processes_json(const struct inventory *inventory) {
    const struct catalog *catalog = &inventory->catalog;
    json_object *list = json_object_new_array();
    EACH_ROW (struct process_row, row, &inventory->processes) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "host", catalog_string(catalog, row->host));
        json_set_int(&item, "pid", row->pid);
        json_set_text(&item, "name", catalog_string(catalog, row->name));
        json_set_text(&item, "executable", catalog_string(catalog, row->executable));
        if (row->uid == CHUNK_UNKNOWN_UID)
            json_set_null(&item, "uid");
        else
            json_set_int(&item, "uid", row->uid);
        json_set_text(&item, "cgroup", catalog_string(catalog, row->cgroup));
        json_set_text(&item, "unit", catalog_string(catalog, row->unit));
        json_set_text(&item, "container", catalog_string(catalog, row->container));
        json_set_int(&item, "samples", (int64_t)row->samples);
        json_push(&list, item);
    }
    return list;
}

static json_object *modules_json(const struct inventory *inventory) {
    json_object *list = json_object_new_array();
    EACH_ROW (struct module_row, row, &inventory->modules) {
        json_object *item = json_object_new_object();
        json_set_text(&item, "path", catalog_string(&inventory->catalog, row->path));
        json_set_text(&item, "build_id", catalog_string(&inventory->catalog, row->build_id));
        json_set_int(&item, "samples", (int64_t)row->samples);
        json_push(&list, item);
    }
    return list;
}

static void print_as_json(struct request *request, const struct inventory *inventory,
                          json_object *header) {
    json_object *info = json_object_get(header) ?: json_object_new_object();
    json_object *events = json_object_new_object();
    EACH_ROW (struct event_row, row, &inventory->events) {
        CLEANUP(buffer_release) struct buffer name = {0};
        text_put_utf8(&name, catalog_string(&inventory->catalog, (uint32_t)row->name));
        json_set_int(&events, buffer_text(&name), (int64_t)row->samples);
    }
    summary_to_json(request, &inventory->notes, &inventory->quality, inventory->samples, &info);
    json_set(&info, "samples_by_event", events);
    json_set(&info, "modules", modules_json(inventory));
    json_set(&info, "processes", processes_json(inventory));
    print_json(info);
}

static void print_section(const char *title, struct grid *grid, uint32_t count) {
    if (count == 0)
        return;
    print("\n");
    print_styled(STYLE_HEADING, "%s\n", title);
    grid_print(grid, 2, output_cut_columns());
    if (count >= grid_rows(grid))
        print_styled(STYLE_DIM, "  and %u more, which --json lists\n", count + 1 - grid_rows(grid));
}

static void print_events(const struct inventory *inventory) {
    CLEANUP(grid_release) struct grid samples = {0};
    grid_columns(&samples, ">SAMPLES|EVENT");
    EACH_ROW (struct event_row, row, &inventory->events) {
        grid_cell(&samples, "%" PRIu64, row->samples);
        grid_cell(&samples, "%s", catalog_string(&inventory->catalog, (uint32_t)row->name));
    }
    print_section("Events", &samples, inventory->events.count);
}

// A row for each CPU, from its first record to its last. The summary has listed the gaps between.
static void add_covered_rows(struct grid *grid, const struct chunk_stream *event,
                             const struct stretches *stretches, struct span window) {
    const struct stretch *rows = stretches->rows.rows;
    for (uint32_t first = 0, end = 0; first < stretches->rows.count; first = end) {
        while (end < stretches->rows.count && rows[end].cpu == rows[first].cpu)
            end++;
        struct span span = span_intersect(span_join(rows[first].span, rows[end - 1].span), window);
        if (span_ns(span) == 0)
            continue;
        grid_cell(grid, "%s%s", event->name, event->untimed ? " (untimed)" : "");
        grid_cell(grid, "%u", rows[first].cpu);
        grid_cell(grid, "%s", clock_time(span.start_ns, 3).text);
        grid_cell(grid, "%s", clock_time(span.end_ns, 3).text);
        grid_cell(
            grid, "%s",
            units_duration((uint64_t)stretches_cpu_ns(stretches, rows[first].cpu, window)).text);
    }
}

// For one host only: a fleet's would fill screens.
static void print_covered(struct request *request) {
    struct query *query = &request->query;
    if (query->archive.hosts.count > 1)
        return;
    const struct filter all_events = filter_for_all_events(&request->filter);
    CLEANUP(table_release) struct table events = unrecorded_list_events(query, &all_events);
    CLEANUP(grid_release) struct grid grid = {0};
    grid_columns(&grid, "EVENT|>CPU|FROM|TO|>RECORDED");
    EACH_ROW (struct chunk_stream, event, &events) {
        const struct filter alone = filter_for_event(&all_events, event);
        CLEANUP(stretches_release) struct stretches stretches = stretches_read(query, &alone, 0);
        add_covered_rows(&grid, event, &stretches, query_window(query, &alone));
    }
    print_section("Covered", &grid, grid_rows(&grid) - 1);
}

static void print_shortfalls(const struct quality *quality, bool truncations) {
    CLEANUP(grid_release) struct grid grid = {0};
    grid_columns(&grid, truncations ? ">SHARE|>SAMPLES|CAUSE|STOPPED IN" : ">SHARE|>FRAMES|MODULE");
    uint32_t count = 0;
    EACH_ROW (struct shortfall, row, &quality->shortfalls) {
        if ((row->cause != TRUNCATION_NONE) != truncations || count++ >= SHOWN)
            continue;
        grid_cell(&grid, "%.2f%%",
                  100 * ratio(row->count, truncations ? quality->user_stacks : quality->frames));
        grid_cell(&grid, "%" PRIu64, row->count);
        if (truncations)
            grid_cell(&grid, "%s", chunk_truncation_name(row->cause));
        grid_cell(&grid, "%s", strings_get(&quality->strings, row->module));
    }
    print_section(truncations ? "Truncated stacks" : "Frames without names", &grid, count);
}

static void print_processes_and_modules(const struct inventory *inventory) {
    const struct catalog *catalog = &inventory->catalog;
    CLEANUP(grid_release) struct grid processes = {0}, modules = {0};
    grid_columns(&processes, ">SAMPLES|>PID|>UID|NAME|UNIT|CONTAINER|EXECUTABLE");
    for (uint32_t i = 0; i < MIN(inventory->processes.count, SHOWN); i++) {
        const struct process_row *row = table_row(&inventory->processes, i);
        grid_cell(&processes, "%" PRIu64, row->samples);
        grid_cell(&processes, "%u", row->pid);
        grid_cell(&processes, row->uid == CHUNK_UNKNOWN_UID ? "?" : "%u", row->uid);
        grid_cell(&processes, "%s", name_or_unknown(catalog_string(catalog, row->name)));
        grid_cell(&processes, "%s", catalog_string(catalog, row->unit));
        grid_cell(&processes, "%.12s", catalog_string(catalog, row->container));
        grid_cell(&processes, "%s", catalog_string(catalog, row->executable));
    }
    print_section("Processes", &processes, inventory->processes.count);

    grid_columns(&modules, ">SAMPLES|BUILD ID|MODULE");
    for (uint32_t i = 0; i < MIN(inventory->modules.count, SHOWN); i++) {
        const struct module_row *row = table_row(&inventory->modules, i);
        grid_cell(&modules, "%" PRIu64, row->samples);
        grid_cell(&modules, "%s", catalog_string(catalog, row->build_id));
        grid_cell(&modules, "%s", catalog_string(catalog, row->path));
    }
    print_section("Modules", &modules, inventory->modules.count);
}

void command_info(struct request *request) {
    const struct archive *archive = &request->query.archive;
    CLEANUP(inventory_release) struct inventory inventory = take_inventory(request);
    CLEANUP(json_object_putp)
    json_object *header =
        archive->sources.count == 1 ? archive_read_header(archive_source(archive, 0)) : NULL;
    output_begin();
    if (request->options->json) {
        print_as_json(request, &inventory, header);
        return;
    }
    summary_print(request, &inventory.notes, &inventory.quality, inventory.samples,
                  SUMMARY_ALL_NOTES);
    if (header) {
        summary_print_field("System", "Linux %s %s, boot %s", json_get_text(header, "kernel"),
                            json_get_text(header, "architecture"),
                            json_get_text(header, "boot_id"));
        summary_print_field("File", "%s, written by %s with a pause of %" PRId64 " us",
                            units_size(archive_source(archive, 0)->bytes).text,
                            json_get_text(header, "program"), json_get_int(header, "pause_us"));
    }
    print_events(&inventory);
    print_covered(request);
    print_shortfalls(&inventory.quality, true);
    print_shortfalls(&inventory.quality, false);
    print_processes_and_modules(&inventory);
}

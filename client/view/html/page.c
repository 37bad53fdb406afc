// One page with its script and its data, which model.js describes.
#include "client/view/cli/clock.h"
#include "client/view/cli/output.h"
#include "client/view/commands/first_screen.h"
#include "client/view/html/assets.h"
#include "client/view/query/runs.h"

// A browser opens this many in about a second. Past it, a page holds a random choice.
#define MAX_SAMPLES 500000
#define MAX_SPANS 200000

struct page_sample {
    int64_t time_ns;
    uint64_t weight;
    uint32_t thread;
    uint32_t node;
};

// A node of the flame graph: a stack of one process. Stack 0 is the process itself.
struct page_node {
    uint32_t process;
    uint32_t stack;
    uint32_t parent;
};

struct page {
    struct request *request;
    struct span window;
    struct waits waits; // Its catalog serves the whole page.
    struct table nodes;
    struct buffer out;
};

static uint32_t add_node(struct page *page, uint32_t process, uint32_t stack) {
    struct page_node node = {process, stack};
    int row = table_find(&page->nodes, &node);
    if (row >= 0)
        return (uint32_t)row;
    if (stack != 0)
        node.parent = add_node(page, process, catalog_stacks(&page->waits.catalog)[stack].parent);
    return must(table_intern(&page->nodes, &node));
}

static uint32_t node_of(struct page *page, uint32_t thread, uint32_t stack) {
    return add_node(page, catalog_thread(&page->waits.catalog, thread)->who.process, stack);
}

// The data is inside a script element, which "</script" or "<!--" in a name would break out of.
static void flush(struct page *page) {
    const char *text = buffer_text(&page->out);
    for (size_t length; *text; text += length) {
        length = strcspn(text, "<");
        fwrite(text, 1, length, stdout);
        if (text[length] == '<') {
            fputs("\\u003c", stdout);
            length++;
        }
    }
    buffer_clear(&page->out);
    output_check();
}

static void start_list(struct page *page, const char *name) {
    buffer_printf(&page->out, ",\n\"%s\":[", name);
}

static void put_numbers(struct page *page, const int64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        buffer_put(&page->out, "-", numbers[i] < 0);
        buffer_put_number(&page->out,
                          numbers[i] < 0 ? -(uint64_t)numbers[i] : (uint64_t)numbers[i]);
        buffer_put(&page->out, ",", 1);
    }
}

#define PUT_NUMBERS(page, ...)                                                                     \
    put_numbers(page, (int64_t[]){__VA_ARGS__}, ARRAY_SIZE(((int64_t[]){__VA_ARGS__})))

static void put_text(struct page *page, const char *text) {
    CLEANUP(buffer_release) struct buffer safe = {0};
    text_put_printable(&safe, text);
    buffer_put_json(&page->out, buffer_text(&safe));
    buffer_put(&page->out, ",", 1);
}

static void end_list(struct page *page) {
    page->out.size -= ends_with(buffer_text(&page->out), ",");
    buffer_put_text(&page->out, "]");
    flush(page);
}

static int64_t page_time(const struct page *page, int64_t time_ns) {
    return (time_ns - page->window.start_ns) / (int64_t)NS_PER_US;
}

static int compare_samples(const void *left, const void *right) {
    const struct page_sample *a = left, *b = right;
    return COMPARE(a->time_ns, b->time_ns);
}

static void put_samples(struct page *page, uint64_t count) {
    struct catalog *catalog = &page->waits.catalog;
    CLEANUP(table_release) struct table samples = TABLE_OF(struct page_sample);
    unsigned short random[3] = {1, 2, 3};
    uint64_t one_in = MAX((count + MAX_SAMPLES - 1) / MAX_SAMPLES, 1);
    EACH_SLICE (slice, &page->request->query, &page->request->filter)
        EACH_SAMPLE (sample, slice) {
            if (one_in > 1 && erand48(random) * (double)one_in >= 1)
                continue;
            uint32_t thread = catalog_add_thread(catalog, slice, sample->thread);
            struct page_sample row = {
                slice->chunk->stream.untimed ? page->window.start_ns : (int64_t)sample->time_ns,
                slice_weight(slice, sample), thread,
                node_of(page, thread, catalog_add_stack(catalog, slice, sample->stack))};
            must(table_append(&samples, &row));
        }
    table_sort(&samples, compare_samples);
    buffer_printf(&page->out, ",\"oneIn\":%" PRIu64, one_in);
    start_list(page, "samples");
    struct page_sample last = {page->window.start_ns};
    EACH_ROW (struct page_sample, row, &samples) {
        PUT_NUMBERS(page, page_time(page, row->time_ns) - page_time(page, last.time_ns),
                    (int64_t)(row->weight - last.weight), row->thread, row->node);
        last = *row;
    }
    end_list(page);
}

static void put_waits_and_runs(struct page *page) {
    struct request *request = page->request;
    CLEANUP(table_release)
    struct table runs = runs_read(&request->query, &request->filter, &page->waits.catalog);
    // The waits are in order of interest, and the newest runs are nearest to the trigger.
    uint32_t waits = MIN(page->waits.list.count, MAX_SPANS),
             first_run = runs.count - MIN(runs.count, MAX_SPANS);
    buffer_printf(&page->out, ",\"waitsLeftOut\":%u,\"runsLeftOut\":%u",
                  page->waits.list.count - waits, first_run);
    start_list(page, "waits");
    for (uint32_t i = 0; i < waits; i++) {
        const struct wait *wait = table_row(&page->waits.list, i);
        uint32_t node = node_of(page, wait->thread, wait_stack(&page->waits.catalog, wait->stack));
        PUT_NUMBERS(page, page_time(page, wait->span.start_ns), page_time(page, wait->span.end_ns),
                    wait->thread, node, wait->rank, wait->flags);
    }
    end_list(page);
    start_list(page, "runs");
    for (uint32_t i = first_run; i < runs.count; i++) {
        const struct run *run = table_row(&runs, i);
        PUT_NUMBERS(page, page_time(page, run->span.start_ns), page_time(page, run->span.end_ns),
                    run->thread);
    }
    end_list(page);
}

static void put_tables(struct page *page) {
    const struct catalog *catalog = &page->waits.catalog;
    start_list(page, "nodes");
    EACH_ROW (struct page_node, node, &page->nodes)
        PUT_NUMBERS(page, node->parent,
                    node->stack ? (int64_t)catalog_stacks(catalog)[node->stack].frame
                                : -1 - (int64_t)node->process);
    end_list(page);
    start_list(page, "frames");
    EACH_ROW (struct catalog_frame, frame, &catalog->frames) {
        const struct chunk_module *module = table_row(&catalog->modules, frame->module);
        PUT_NUMBERS(page, frame->name, module->path, module->kind);
    }
    end_list(page);
    start_list(page, "threads");
    EACH_ROW (struct catalog_thread, thread, &catalog->threads)
        PUT_NUMBERS(page, thread->who.pid, thread->who.tid, thread->who.comm, thread->who.process,
                    thread->host);
    end_list(page);
    start_list(page, "strings");
    for (uint32_t i = 0; i < catalog->strings.count; i++)
        put_text(page, catalog_string(catalog, i));
    end_list(page);
}

// A fleet's vital signs don't share a timeline.
static void put_vitals(struct page *page, bool one_host) {
    struct request *request = page->request;
    CLEANUP(notes_release)
    struct notes notes =
        notes_read(&request->query, &request->filter, one_host ? NOTES_OF_VITALS : 0, ALL_HOSTS);
    start_list(page, "vitals");
    for (uint32_t key = 0; key < notes.strings.count; key++) {
        const struct vital_sign *sign = vital_sign_find(notes_string(&notes, key));
        if (!sign)
            continue;
        buffer_printf(&page->out, "{\"label\":\"%s\",\"unit\":\"%s\",\"scale\":%g,\"readings\":[",
                      sign->label, sign->unit, sign->scale);
        EACH_ROW (struct note, note, &notes.rows)
            if (note->key == key)
                PUT_NUMBERS(page, page_time(page, note->span.start_ns),
                            page_time(page, note->span.end_ns), note->value);
        end_list(page);
        buffer_put_text(&page->out, "},");
    }
    end_list(page);
}

// The reader's zone in each part of the window, since the clocks may be changed during it.
static json_object *zones_json(struct span window) {
    json_object *list = json_object_new_array();
    do {
        struct tm local = clock_local(window.start_ns);
        json_object *zone = json_object_new_object();
        json_set_int(&zone, "start_ns", window.start_ns);
        json_set_text(&zone, "name", local.tm_zone);
        json_set_int(&zone, "offset_s", local.tm_gmtoff);
        json_push(&list, zone);
        window.start_ns = clock_next_offset_change(window);
    } while (span_ns(window) > 0);
    return list;
}

static void put_facts(struct page *page, const struct overview *overview) {
    struct request *request = page->request;
    CLEANUP(json_object_putp) json_object *facts = first_screen_json(request, overview);
    json_set(&facts, "zones", zones_json(page->window));
    json_set_text(&facts, "stacks", quality_describe(&overview->quality).text);
    json_set_text(&facts, "event", request->event.name);
    json_set_bool(&facts, "is_cpu", request->event.kind == STREAM_CPU);
    json_set_bool(&facts, "untimed", overview->activity.untimed);
    json_set_bool(&facts, "filtered", filter_is_narrow(&request->filter));
    json_set_int(&facts, "hosts", overview->hosts);
    buffer_printf(&page->out, "{\"startUs\":%" PRId64 ",\"lengthUs\":%" PRId64 ",\"facts\":%s",
                  page->window.start_ns / (int64_t)NS_PER_US,
                  page_time(page, page->window.end_ns) + 1,
                  (char *)must_have((void *)json_serialize(facts)));
}

void command_html(struct request *request) {
    if (output_is_terminal())
        die(EXIT_USAGE, "name the page with -o, as in: profview html -o incident.html FILE");
    request_need_samples(request);
    CLEANUP(overview_release) struct overview overview = {0};
    overview_read(&overview, &request->query, &request->filter, 1);
    struct page page = {request, query_window(&request->query, &request->filter),
                        waits_read(&request->query, &request->filter, true),
                        TABLE_KEYED(struct page_node, parent)};
    must(table_extend(&page.nodes, 1));

    printf("%s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">", page_html,
           page_css);
    put_facts(&page, &overview);
    put_samples(&page, overview.activity.all.usage.samples);
    put_waits_and_runs(&page);
    put_vitals(&page, overview.hosts == 1);
    put_tables(&page);
    printf("}</script>\n<script>\n\"use strict\";\n%s%s%s%s%s</script>\n", model_js, heat_js,
           lanes_js, flame_js, page_js);
    waits_release(&page.waits);
    table_release(&page.nodes);
    buffer_release(&page.out);
}

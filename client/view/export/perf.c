// perf.data in the host's byte order: a header, one event's attributes, its records in time order,
// and the event's name.
#include "client/view/cli/output.h"
#include "client/view/export/export.h"
#include "client/view/export/perf_symbols.h"
#include "client/view/query/merge.h"

#include <linux/perf_event.h>
#include <sys/stat.h>

#define FEATURE_EVENT_DESC 12
#define ATTR_BYTES 128
#define KERNEL_TEXT UINT64_C(0xffffffff81000000)
// A record's size has 16 bits.
#define MAX_CHAIN 8000

struct section {
    uint64_t offset;
    uint64_t size;
};

struct file_head {
    char magic[8];
    uint64_t size;
    uint64_t attr_size;
    struct section attrs, data, event_types;
    uint64_t features[4];
    uint8_t attr[ATTR_BYTES];
    struct section ids;
};

struct named_thread {
    uint32_t pid, tid;
    uint32_t comm_plus_one;
};

struct mapping {
    uint32_t pid, module;
};

struct perf_writer {
    struct catalog catalog;
    struct table threads;
    struct table mappings;
    struct buffer folder, body;
    uint64_t data_bytes;
};

static void put_u64(struct buffer *out, uint64_t value) {
    buffer_put(out, &value, sizeof value);
}

static void put_pair(struct buffer *out, uint32_t first, uint32_t second) {
    buffer_put(out, (uint32_t[]){first, second}, 2 * sizeof first);
}

static void pad(struct buffer *out) {
    buffer_put(out, &(uint64_t){0}, -out->size % sizeof(uint64_t));
}

static void write_record(struct perf_writer *writer, uint32_t type, bool kernel) {
    pad(&writer->body);
    struct perf_event_header header = {type,
                                       kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
                                       (uint16_t)(sizeof header + writer->body.size)};
    fwrite(&header, sizeof header, 1, stdout);
    writer->data_bytes += header.size;
    print_buffer(&writer->body);
}

static void announce_thread(struct perf_writer *writer, const struct slice *slice, uint32_t pid,
                            uint32_t tid, uint32_t name) {
    struct named_thread *known = table_upsert(&writer->threads, &(struct named_thread){pid, tid});
    uint32_t comm = catalog_add_string(&writer->catalog, slice, name);
    if (known->comm_plus_one == comm + 1)
        return;
    known->comm_plus_one = comm + 1;
    put_pair(&writer->body, pid, tid);
    text_put_printable(&writer->body, name_or_unknown(slice_string(slice, name)));
    buffer_put(&writer->body, "", 1);
    write_record(writer, PERF_RECORD_COMM, false);
}

static void announce_module(struct perf_writer *writer, uint32_t pid, uint32_t module,
                            bool kernel) {
    uint32_t known = writer->mappings.count;
    pid = kernel ? UINT32_MAX : pid;
    if (must(table_intern(&writer->mappings, &(struct mapping){pid, module})) < known)
        return;
    put_pair(&writer->body, pid, kernel ? 0 : pid);
    put_u64(&writer->body, perf_module_address(&writer->catalog, module));
    put_u64(&writer->body, PERF_MODULE_BYTES);
    put_u64(&writer->body, 0);
    buffer_printf(&writer->body, "%s/", buffer_text(&writer->folder));
    perf_put_module_file(&writer->body, &writer->catalog, module);
    buffer_put(&writer->body, "", 1);
    write_record(writer, PERF_RECORD_MMAP, kernel);
}

// Writes the call chain, with a marker wherever it enters the kernel or leaves it.
static uint32_t make_chain(struct perf_writer *writer, const struct slice *slice, uint32_t stack,
                           uint32_t pid, uint64_t chain[MAX_CHAIN]) {
    struct catalog *catalog = &writer->catalog;
    const struct chunk_stack *stacks = chunk_stacks(slice->chunk);
    uint32_t length = 0, last_module = 0;
    uint64_t context = 0;
    do {
        uint32_t frame = catalog_add_frame(catalog, slice, stacks[stack].frame);
        uint32_t module = ((struct catalog_frame *)table_row(&catalog->frames, frame))->module;
        if (length == 0 || module != last_module) {
            bool kernel = catalog_frame(catalog, frame).kind == MODULE_KERNEL;
            announce_module(writer, pid, module, kernel);
            if (context != (kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER))
                chain[length++] = context = kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
        }
        last_module = module;
        chain[length++] = perf_frame_address(catalog, frame);
        stack = stacks[stack].parent;
    } while (stack != 0 && length + 2 <= MAX_CHAIN);
    return length;
}

static void write_sample(struct perf_writer *writer, const struct slice *slice,
                         const struct chunk_sample *sample, bool timed) {
    const struct chunk_thread *thread = slice_thread(slice, sample->thread);
    uint32_t pid = export_id(slice->source->host, thread->pid),
             tid = export_id(slice->source->host, thread->tid);
    announce_thread(writer, slice, pid, tid, thread->comm);
    uint64_t chain[MAX_CHAIN];
    uint32_t length = make_chain(writer, slice, sample->stack, pid, chain);
    put_u64(&writer->body, chain[1]);
    put_pair(&writer->body, pid, tid);
    if (timed)
        put_u64(&writer->body, sample->time_ns);
    put_pair(&writer->body, sample->cpu, 0);
    put_u64(&writer->body, slice_weight(slice, sample));
    put_u64(&writer->body, length);
    buffer_put(&writer->body, chain, length * sizeof *chain);
    write_record(writer, PERF_RECORD_SAMPLE, chain[0] == PERF_CONTEXT_KERNEL);
}

// Nothing is in this mapping. Without it perf warns that kernel names are missing.
static void announce_kernel(struct perf_writer *writer) {
    put_pair(&writer->body, UINT32_MAX, 0);
    put_u64(&writer->body, KERNEL_TEXT);
    put_u64(&writer->body, 1);
    put_u64(&writer->body, KERNEL_TEXT);
    buffer_put_string(&writer->body, "[kernel.kallsyms]_text");
    write_record(writer, PERF_RECORD_MMAP, true);
}

static void write_event_name(const struct file_head *head, const char *name) {
    CLEANUP(buffer_release) struct buffer out = {0}, text = {0};
    text_put_printable(&text, name);
    buffer_put(&text, "", 1);
    pad(&text);
    put_pair(&out, 1, ATTR_BYTES); // One event,
    buffer_put(&out, head->attr, ATTR_BYTES);
    put_pair(&out, 0, (uint32_t)text.size); // which has no ids.
    buffer_put(&out, text.data, text.size);
    struct section section = {head->data.offset + head->data.size + sizeof section, out.size};
    fwrite(&section, sizeof section, 1, stdout);
    print_buffer(&out);
}

static struct file_head make_head(const struct chunk_stream *event) {
    struct file_head head = {
        .magic = "PERFILE2",
        .size = offsetof(struct file_head, attr),
        .attr_size = ATTR_BYTES + sizeof(struct section),
        .attrs = {offsetof(struct file_head, attr), ATTR_BYTES + sizeof(struct section)},
        .data.offset = sizeof head,
        .features = {1U << FEATURE_EVENT_DESC}};
    // Without its format, perf refuses a file with a tracepoint, so other events pose as raw ones.
    struct perf_event_attr attr = {
        .type = event->kind == STREAM_CPU ? PERF_TYPE_SOFTWARE : PERF_TYPE_RAW,
        .size = ATTR_BYTES,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                       PERF_SAMPLE_CALLCHAIN | (event->untimed ? 0 : PERF_SAMPLE_TIME)};
    memcpy(head.attr, &attr, MIN(sizeof attr, ATTR_BYTES));
    return head;
}

// perf is given the folder's full path, since it may be run from anywhere.
static void name_folder(const char *output, struct buffer *folder) {
    struct stat status;
    if (fstat(STDOUT_FILENO, &status) < 0 || !S_ISREG(status.st_mode))
        die(EXIT_USAGE,
            "the perf format needs a file, and writes its symbols beside it. Give -o FILE");
    bool named = output && !streq(output, "-");
    CLEANUP(freep) char *start = named ? getcwd(NULL, 0) : realpath("/dev/stdout", NULL);
    if (!start)
        die(EXIT_FAILURE, "can't tell where the output is: %m");
    if (!named || *output != '/')
        buffer_printf(folder, "%s%s", start, named ? "/" : "");
    buffer_printf(folder, "%s.symbols", named ? output : "");
}

void export_perf(struct request *request) {
    struct perf_writer writer = {catalog_make(DETAIL_FUNCTION),
                                 TABLE_KEYED(struct named_thread, comm_plus_one),
                                 TABLE_OF(struct mapping)};
    name_folder(request->options->output, &writer.folder);
    struct file_head head = make_head(&request->event);
    fwrite(&head, sizeof head, 1, stdout);
    announce_kernel(&writer);
    CLEANUP(merge_release) struct merge merge = merge_start(&request->query, &request->filter);
    for (const struct chunk_sample *sample; (sample = merge_next(&merge));) {
        if (!request->event.untimed)
            export_need_time(merge.slice);
        write_sample(&writer, merge.slice, sample, !request->event.untimed);
    }
    if (writer.threads.count == 0)
        request_warn_empty(request);
    head.data.size = writer.data_bytes;
    write_event_name(&head, request->event.name);
    if (fseek(stdout, 0, SEEK_SET) < 0)
        die(EXIT_FAILURE, "can't write the file: %m");
    fwrite(&head, sizeof head, 1, stdout);
    perf_write_symbols(&writer.catalog, buffer_text(&writer.folder));
    catalog_release(&writer.catalog);
    table_release(&writer.threads);
    table_release(&writer.mappings);
    buffer_release(&writer.folder);
    buffer_release(&writer.body);
}

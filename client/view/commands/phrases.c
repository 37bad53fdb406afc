#include "client/view/commands/phrases.h"

#include "client/view/cli/clock.h"
#include "client/view/cli/grid.h"
#include "client/view/cli/output.h"

#include <math.h>

#define MAX_FRAME_WIDTH 60
#define ARROW " > "
// The ways into a program, a thread and the kernel, which are the same in every stack.
#define DOORWAYS                                                                                   \
    "_start __libc_start_*main clone3 start_thread entry_SYSCALL_* do_syscall_64 x64_sys_call "    \
    "el0* do_el0_svc invoke_syscall*"

struct units_text phrase_rate(const struct request *request, double per_ns) {
    struct units_text out;
    if (request->event.kind == STREAM_CPU && per_ns < 0.005)
        snprintf(out.text, sizeof out.text, "<0.01 CPUs");
    else if (request->event.kind == STREAM_CPU)
        snprintf(out.text, sizeof out.text, "%.2f CPUs", per_ns);
    else
        snprintf(out.text, sizeof out.text, "%.0f/s", per_ns * NS_PER_SEC);
    return out;
}

static void put_host(const struct request *request, const char *host, struct buffer *out) {
    buffer_clear(out);
    if (request->query.archive.hosts.count > 1)
        buffer_printf(out, "%s: ", host);
}

const char *phrase_finding(const struct request *request, const struct overview *overview,
                           const struct finding *finding, struct buffer *out) {
    const struct catalog *catalog = &overview->activity.catalog;
    bool is_change = finding->samples > 0;
    put_host(request, archive_host_name(&request->query.archive, finding->host), out);
    buffer_put_text(out, name_or_unknown(catalog_string(catalog, finding->process)));
    if (finding->pids > 0)
        buffer_printf(out, finding->pids > 1 ? " (%u processes%s%s)" : " (pid %u%s%s)",
                      finding->pids > 1 ? finding->pids : finding->pid, finding->unit ? ", " : "",
                      catalog_string(catalog, finding->unit));
    buffer_printf(out, " at %s", phrase_rate(request, finding->rate).text);
    if (finding->frame != WHOLE_PROCESS) {
        buffer_put_text(out, " in ");
        frame_put_label(out, catalog_frame(catalog, finding->frame));
    }
    buffer_printf(out, ", %s %s", is_change ? "otherwise" : "other hosts",
                  finding->usual_rate > 0 ? phrase_rate(request, finding->usual_rate).text
                                          : "none");
    if (finding->kernel_share >= 0.5)
        buffer_printf(out, "; %.0f%% in the kernel", 100 * finding->kernel_share);
    if (finding->repeats > 0)
        buffer_printf(out, "; %u more like it", finding->repeats);
    return buffer_text(out);
}

const char *phrase_wait(const struct request *request, const struct catalog *catalog,
                        const struct wait_group *group, struct buffer *out) {
    const struct wait *wait = &group->longest;
    const struct catalog_thread *thread = catalog_thread(catalog, wait->thread);
    put_host(request, catalog_string(catalog, thread->host), out);
    if (thread->who.process != thread->who.comm)
        buffer_printf(out, "%s/", catalog_string(catalog, thread->who.process));
    buffer_printf(out, "%s (tid %u) %s%s",
                  name_or_unknown(catalog_string(catalog, thread->who.comm)), thread->who.tid,
                  wait->flags & WAIT_ONGOING ? "still " : "", wait_state_name(wait->flags));
    if (*wait_cause(wait) && (wait->flags & WAIT_STATE_MASK) != WAIT_PREEMPTED)
        buffer_printf(out, ": %s", wait_cause(wait));
    if (wait->waker) {
        const struct chunk_thread *waker = &catalog_thread(catalog, wait->waker)->who;
        buffer_printf(out, ", woken by %s (tid %u)",
                      name_or_unknown(catalog_string(catalog, waker->comm)), waker->tid);
    }
    if (group->count > 1)
        buffer_printf(out, "; longest of %" PRIu64 " in %u thread%s, %s in all", group->count,
                      group->threads, plural(group->threads), units_duration(group->total_ns).text);
    return buffer_text(out);
}

const char *phrase_vital(const struct request *request, const struct vital_jump *jump,
                         struct buffer *out) {
    put_host(request, archive_host_name(&request->query.archive, jump->host), out);
    buffer_printf(out, "%s %s to %s, usually %s", jump->sign->label,
                  jump->extreme < jump->usual ? "fell" : "rose",
                  vital_text(jump->sign, jump->extreme).text,
                  vital_text(jump->sign, jump->usual).text);
    return buffer_text(out);
}

// Lays out the frames within REACH of a place of interest, and returns the number of lines.
static unsigned lay_out(const struct strings *labels, const uint32_t places[2], uint32_t reach,
                        unsigned width, struct buffer *out) {
    unsigned lines = 1, used = 0;
    bool skipping = false;
    buffer_clear(out);
    for (uint32_t i = 0; i < labels->count; i++) {
        // Callers tell more than callees do.
        bool shown = (i + reach >= places[0] && i <= places[0] + reach / 3) ||
                     (i + reach >= places[1] && i <= places[1] + reach / 3);
        if (!shown && skipping)
            continue;
        skipping = !shown;
        const char *label = shown ? strings_get(labels, i) : "...";
        unsigned needed = text_width(label) + (unsigned)strlen(ARROW);
        if (used > 0 && used + needed > width) {
            buffer_put(out, "", 1);
            lines++;
            used = 0;
        }
        buffer_printf(out, "%s%s", i == 0 ? "" : used == 0 ? &ARROW[1] : ARROW, label);
        used += needed;
    }
    return lines;
}

void print_stack(const struct catalog *catalog, uint32_t stack, uint32_t key_depth, unsigned indent,
                 unsigned max_lines) {
    CLEANUP(strings_release) struct strings labels = {0};
    CLEANUP(buffer_release) struct buffer text = {0}, safe = {0};
    uint32_t frames[CHUNK_MAX_DEPTH], depth = stack_frames(catalog_stacks(catalog), stack, frames);
    uint32_t places[2] = {0};
    unsigned width = output_columns() - indent;
    for (uint32_t i = 0; i < depth; i++) {
        uint32_t frame = frames[depth - 1 - i];
        bool recurs = i > 0 && frame == frames[depth - i];
        if (recurs || (i + 1 < depth && name_matches(DOORWAYS, catalog_frame(catalog, frame).name)))
            continue;
        buffer_clear(&safe);
        text_put_printable(&safe, catalog_label(catalog, frame, &text));
        buffer_clear(&text);
        text_put_fitted(&text, buffer_text(&safe), MIN(MAX_FRAME_WIDTH, width - 4));
        must(strings_append(&labels, buffer_text(&text), text.size));
        if (i < key_depth)
            places[0] = labels.count - 1;
        if (catalog_frame(catalog, frame).kind != MODULE_KERNEL)
            places[1] = labels.count - 1;
    }
    places[0] = key_depth > 0 ? places[0] : places[1];
    uint32_t reach = 3 * labels.count;
    unsigned lines;
    while ((lines = lay_out(&labels, places, reach, width, &text)) > max_lines && reach > 0)
        reach = MIN(reach - 1, max_lines * width / 10);
    const char *line = buffer_text(&text);
    for (unsigned i = 0; i < lines && depth > 0; i++, line += strlen(line) + 1)
        print_styled(STYLE_DIM, "%*s%s\n", (int)indent, "", line);
}

void print_wait_group(const struct request *request, const struct catalog *catalog,
                      const struct wait_group *group, unsigned max_stack_lines) {
    CLEANUP(buffer_release) struct buffer text = {0};
    const struct wait *wait = &group->longest;
    bool days_ago = request->query.archive.span.start_ns - wait->span.start_ns >
                    12 * 3600 * (int64_t)NS_PER_SEC;
    print("  %s ",
          days_ago ? clock_date(wait->span.start_ns).text
                   : clock_time(wait->span.start_ns, options_decimals(request->options, 3)).text);
    print_styled(wait->rank == WAIT_RANK_STALL ? STYLE_ALERT : STYLE_PLAIN, "%11s",
                 units_duration(wait->duration_ns).text);
    print("  %s\n", phrase_wait(request, catalog, group, &text));
    if (max_stack_lines > 0)
        print_stack(catalog, wait_stack(catalog, wait->stack), 0, 6, max_stack_lines);
}

const char *spark(double value, double top) {
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {" ", ".", ":", "-", "=", "+", "*", "#", "@"};
    int level = value > 0 ? (int)MIN(MAX(round(8 * ratio(value, top)), 1), 8) : 0;
    return (output_is_unicode() ? blocks : plain)[level];
}

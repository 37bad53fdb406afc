// Finds each finding's stack and exact times, in one more pass over only the chunks that it
// touches.
#include "client/view/analysis/findings.h"
#include "client/view/query/tree.h"

// An explanation is settled long before a big incident's last sample.
#define MAX_SAMPLES 50000
#define MAX_SLICES 16
#define KEY_SHARE 0.5

struct pid_count {
    uint32_t pid;
    uint32_t samples;
};

struct evidence {
    struct finding *finding;
    struct span wanted;
    uint32_t slices;
    bool cut_short;
    struct tree tree;
    struct table pids;
    struct span span;
    uint32_t most_samples;
    uint64_t samples;
    uint64_t in_kernel;
    uint64_t weight;
};

static void add_evidence(struct evidence *evidence, struct catalog *catalog,
                         const struct slice *slice, const struct chunk_sample *sample) {
    struct finding *finding = evidence->finding;
    uint32_t frames[CHUNK_MAX_DEPTH], stack = catalog_add_stack(catalog, slice, sample->stack);
    uint32_t depth = stack_frames(catalog_stacks(catalog), stack, frames);
    bool has_feature = finding->frame == WHOLE_PROCESS;
    for (uint32_t i = 0; i < depth; i++)
        has_feature |= frames[i] == finding->frame;
    if (!has_feature)
        return;
    if (depth > 0) {
        tree_add(&evidence->tree, frames, depth - 1, 0, (struct stack_sums){1, 1});
        evidence->in_kernel += catalog_frame(catalog, frames[0]).kind == MODULE_KERNEL;
    }
    const struct chunk_thread *thread = slice_thread(slice, sample->thread);
    struct pid_count *count = table_upsert(&evidence->pids, &(struct pid_count){thread->pid});
    if (++count->samples > evidence->most_samples) {
        evidence->most_samples = count->samples;
        finding->pid = thread->pid;
        finding->unit = catalog_add_string(catalog, slice, thread->unit);
    }
    uint64_t weight = slice_weight(slice, sample);
    int64_t time_ns = (int64_t)sample->time_ns;
    int64_t before_ns = slice->chunk->stream.kind == STREAM_CPU ? duration_clamp(weight) : 0;
    struct span span = {time_clamp(time_ns - before_ns), time_ns + 1};
    evidence->span = evidence->samples++ > 0 ? span_join(evidence->span, span) : span;
    evidence->weight += weight;
}

static void follow_heaviest(struct finding *finding, struct catalog *catalog, struct tree *tree) {
    tree_link(tree);
    const struct tree_node *node = tree_node(tree, 0);
    uint64_t all = node->total;
    for (uint32_t depth = 1; node->first_child; depth++) {
        const struct tree_node *child = tree_node(tree, node->first_child);
        if (child->total < node->self)
            break;
        node = child;
        finding->stack = must(
            table_intern(&catalog->stacks, &(struct chunk_stack){finding->stack, node->frame}));
        if (depth == 1 || ratio(node->total, all) >= KEY_SHARE) {
            finding->key_depth = depth;
            finding->key_share = ratio(node->total, all);
        }
    }
}

static bool any_needs(void *evidences, const struct piece *piece) {
    bool needed = false;
    EACH_ROW (struct evidence, evidence, (struct table *)evidences) {
        if (piece->host != evidence->finding->host ||
            !span_touches(evidence->wanted, piece->block.start_ns, piece->block.end_ns))
            continue;
        evidence->cut_short |= evidence->samples >= MAX_SAMPLES || evidence->slices >= MAX_SLICES;
        needed |= !evidence->cut_short;
    }
    return needed;
}

static void add_slice(struct evidence *evidence, struct catalog *catalog,
                      const struct slice *slice) {
    bool touched = false;
    if (slice->source->host != evidence->finding->host || evidence->cut_short)
        return;
    EACH_SAMPLE (sample, slice) {
        if (!span_touches(evidence->wanted, (int64_t)sample->time_ns, (int64_t)sample->time_ns))
            continue;
        touched = true;
        uint32_t process = thread_process(slice_thread(slice, sample->thread));
        if (catalog_add_string(catalog, slice, process) == evidence->finding->process)
            add_evidence(evidence, catalog, slice, sample);
    }
    evidence->slices += touched;
}

static void conclude(struct evidence *evidence, struct activity *activity) {
    struct finding *finding = evidence->finding;
    if (!evidence->cut_short && evidence->samples > 0 && finding->samples > 0) {
        finding->span = span_intersect(evidence->span, activity->window);
        finding->samples = evidence->samples;
        // The span has shrunk by a bin or two at most, so its gaps are much the same.
        double recorded_ns = (double)span_ns(finding->span) - (double)finding->unrecorded_ns;
        if (recorded_ns > 0)
            finding->rate = (double)evidence->weight / recorded_ns;
    }
    finding->pids = evidence->pids.count;
    finding->kernel_share = ratio(evidence->in_kernel, evidence->samples);
    follow_heaviest(finding, &activity->catalog, &evidence->tree);
    tree_release(&evidence->tree);
    table_release(&evidence->pids);
}

void findings_explain(struct findings *findings, struct activity *activity, struct query *query,
                      const struct filter *filter) {
    CLEANUP(table_release) struct table evidences = TABLE_OF(struct evidence);
    for (struct finding *it = findings->items; it < findings->items + findings->count; it++) {
        // A burst's first and last bin are often too thin to be counted as part of it.
        int64_t margin_ns = it->usual_rate < it->rate / 50 ? BURST_BIN_NS : 0;
        struct evidence evidence = {it,
                                    {it->span.start_ns - margin_ns, it->span.end_ns + margin_ns},
                                    .tree = tree_make(),
                                    .pids = TABLE_KEYED(struct pid_count, samples)};
        must(table_append(&evidences, &evidence));
    }
    CLEANUP(scan_release) struct scan scan = scan_start(query, filter);
    scan.needs = any_needs;
    scan.context = &evidences;
    for (const struct slice *slice; (slice = scan_next(&scan));)
        EACH_ROW (struct evidence, evidence, &evidences)
            add_slice(evidence, &activity->catalog, slice);
    EACH_ROW (struct evidence, evidence, &evidences)
        conclude(evidence, activity);
}

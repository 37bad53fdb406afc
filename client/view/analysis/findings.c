#include "client/view/analysis/findings.h"

#include "client/view/query/tree.h"

#include <math.h>

#define LEAST_EXTRA_SAMPLES 14
#define LEAST_EXTRA_NS (140 * NS_PER_MS)
#define LEAST_RISE_CPUS 0.3
#define LEAST_HOSTS 3
#define LEAST_DEVIATIONS 6
#define LEAST_HOST_RATIO 1.5
#define SMALL_HOST_RATIO 8
// An explanation is settled long before a big incident's last sample.
#define EXPLAIN_MAX_SAMPLES 50000
#define EXPLAIN_MAX_SLICES 16
#define KEY_SHARE 0.5

// One incident shows in every frame of its stack, and is to be told once.
static bool is_same_incident(const struct finding *a, const struct finding *b, bool by_host) {
    return a->host == b->host &&
           (by_host ||
            (a->process == b->process && span_touches(a->span, b->span.start_ns, b->span.end_ns)));
}

static int compare_findings(const void *left, const void *right) {
    const struct finding *a = left, *b = right;
    return COMPARE(b->score, a->score) ?: COMPARE(b->frame, a->frame);
}

static void keep_best(struct findings *findings, struct table *candidates, bool by_host) {
    for (uint32_t i = 0; i < findings->count; i++)
        must(table_append(candidates, &findings->items[i]));
    table_sort(candidates, compare_findings);
    findings->count = 0;
    EACH_ROW (struct finding, candidate, candidates) {
        bool wanted = findings->count < FINDINGS_MAX;
        for (uint32_t i = 0; i < findings->count && wanted; i++)
            wanted = !is_same_incident(&findings->items[i], candidate, by_host);
        if (wanted)
            findings->items[findings->count++] = *candidate;
    }
}

void findings_add_changes(struct findings *changes, struct activity *activity, uint32_t host,
                          uint64_t covered_ns, uint64_t sample_ns) {
    CLEANUP(table_release) struct table candidates = TABLE_OF(struct finding);
    EACH_ROW (uint32_t, number, &activity->active) {
        struct feature *feature = activity_feature(activity, *number);
        struct series series = activity_series(feature);
        series.bins = MAX((double)covered_ns / BURST_BIN_NS, 1);
        series.least_extra = MAX(LEAST_EXTRA_SAMPLES, ratio(LEAST_EXTRA_NS, sample_ns));
        series.least_rise = ratio(LEAST_RISE_CPUS * BURST_BIN_NS, sample_ns);
        struct burst burst;
        if (!burst_find(&series, &burst))
            continue;
        int64_t start_ns = activity->window.start_ns;
        struct span span = {start_ns + burst.first_bin * BURST_BIN_NS,
                            start_ns + (burst.last_bin + 1) * BURST_BIN_NS};
        double each = ratio(feature->host_total, feature->host_samples);
        struct finding finding = {.score = burst.score,
                                  .host = host,
                                  .process = feature->process,
                                  .frame = feature->frame,
                                  .span = span_intersect(span, activity->window),
                                  .samples = burst.samples,
                                  .repeats = burst.repeats};
        finding.rate = ratio(each * (double)burst.samples, span_ns(finding.span));
        if (burst.samples < feature->host_samples)
            finding.usual_rate = each * burst.usual / BURST_BIN_NS;
        must(table_append(&candidates, &finding));
    }
    keep_best(changes, &candidates, false);
}

// Sets the finding's score if its rate is far from that of the other hosts.
static void judge_host(struct finding *finding, const struct host_rates *rates, uint32_t hosts,
                       double least_rate) {
    double rate = finding->rate, others = hosts - 1;
    double mean = MAX(rates->sum - rate, 0) / others;
    double deviation = sqrt(MAX((rates->squares - rate * rate) / others - mean * mean, 0));
    finding->usual_rate = mean;
    double difference = fabs(rate - mean);
    // A small difference counts only in something that one side hardly does at all.
    double least_ratio = difference >= 5 * least_rate ? LEAST_HOST_RATIO : SMALL_HOST_RATIO;
    if (difference >= MAX(least_rate, LEAST_DEVIATIONS * deviation) &&
        MAX(rate, mean) >= least_ratio * MIN(rate, mean))
        finding->score = burst_surprise(rate, MAX(mean, least_rate / 100));
}

void findings_add_odd_hosts(struct findings *odd, const struct activity *activity, uint32_t hosts,
                            uint32_t hosts_mask, double least_rate) {
    if (hosts < LEAST_HOSTS)
        return;
    CLEANUP(table_release) struct table candidates = TABLE_OF(struct finding);
    EACH_ROW (struct feature, feature, &activity->features) {
        const struct host_rates *rates = &feature->rates;
        struct finding high = {.host = rates->highest_host,
                               .process = feature->process,
                               .frame = feature->frame,
                               .span = activity->window,
                               .rate = rates->highest};
        struct finding low = high;
        // Where one host lacks the feature, the masks tell which. Where more do, none is odd.
        low.host = rates->hosts == hosts ? rates->lowest_host : rates->hosts_mask ^ hosts_mask;
        low.rate = rates->hosts == hosts ? rates->lowest : 0;
        judge_host(&high, rates, hosts, least_rate);
        if (rates->hosts + 1 >= hosts)
            judge_host(&low, rates, hosts, least_rate);
        if (high.score > 0 || low.score > 0)
            must(table_append(&candidates, high.score >= low.score ? &high : &low));
    }
    keep_best(odd, &candidates, true);
}

struct pid_count {
    uint32_t pid;
    uint32_t samples;
};

struct evidence {
    struct tree tree;
    struct table pids;
    struct span span;
    uint32_t most_samples;
    uint64_t samples;
    uint64_t in_kernel;
    uint64_t weight;
};

static void add_evidence(struct evidence *evidence, struct finding *finding,
                         struct catalog *catalog, const struct slice *slice,
                         const struct chunk_sample *sample) {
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

void finding_explain(struct finding *finding, struct activity *activity, struct query *query,
                     const struct filter *filter) {
    struct catalog *catalog = &activity->catalog;
    CLEANUP(freep)
    char *process = must_have(strdup(name_or_unknown(catalog_string(catalog, finding->process))));
    struct filter narrow = *filter;
    // A burst's first and last bin are often too thin to be counted as part of it.
    int64_t margin_ns = finding->usual_rate < finding->rate / 50 ? BURST_BIN_NS : 0;
    narrow.span = span_intersect(filter->span, (struct span){finding->span.start_ns - margin_ns,
                                                             finding->span.end_ns + margin_ns});
    filter_set_name(&narrow, FILTER_HOST, archive_host_name(&query->archive, finding->host));
    filter_set_name(&narrow, FILTER_PROCESS, process);
    struct evidence evidence = {tree_make(), TABLE_KEYED(struct pid_count, samples)};
    uint32_t slices = 0;
    bool whole = true;
    EACH_SLICE (slice, query, &narrow) {
        whole = evidence.samples < EXPLAIN_MAX_SAMPLES && slices++ < EXPLAIN_MAX_SLICES;
        if (!whole)
            break;
        EACH_SAMPLE (sample, slice)
            add_evidence(&evidence, finding, catalog, slice, sample);
    }
    if (whole && evidence.samples > 0 && finding->samples > 0) {
        finding->span = span_intersect(evidence.span, activity->window);
        finding->samples = evidence.samples;
        finding->rate = ratio(evidence.weight, span_ns(finding->span));
    }
    finding->pids = evidence.pids.count;
    finding->kernel_share = ratio(evidence.in_kernel, evidence.samples);
    follow_heaviest(finding, catalog, &evidence.tree);
    tree_release(&evidence.tree);
    table_release(&evidence.pids);
}

#include "client/view/analysis/findings.h"

#include "client/view/analysis/squeeze.h"

#include <math.h>

#define LEAST_EXTRA_SAMPLES 14
#define LEAST_EXTRA_NS (140 * NS_PER_MS)
#define LEAST_RISE_CPUS 0.3
#define LEAST_HOSTS 3
#define LEAST_DEVIATIONS 6
#define LEAST_HOST_RATIO 1.5
#define SMALL_HOST_RATIO 8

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

// The gaps of a set of CPUs. Most features run on the same few sets.
struct cpu_gaps {
    uint64_t cpu_bits;
    struct table gaps;
};

struct change_search {
    const struct activity *activity;
    const struct stretches *stretches;
    uint64_t sample_ns;
    struct coverage coverage;
    struct squeeze recorded; // Keeps the time in which any CPU was recorded.
    bool has_partial_gaps;
    struct table cpu_gaps;
};

static const struct table *gaps_of_cpus(struct change_search *search, uint64_t cpu_bits) {
    struct cpu_gaps *row =
        table_upsert(&search->cpu_gaps, &(struct cpu_gaps){.cpu_bits = cpu_bits});
    if (row->gaps.row_bytes == 0) {
        CLEANUP(coverage_release)
        struct coverage coverage = coverage_of(search->stretches, cpu_bits);
        // The feature ran on CPUs that no header lists.
        const struct coverage *known = coverage.cpus > 0 ? &coverage : &search->coverage;
        row->gaps = coverage_gaps(known, search->activity->window, FINDINGS_LEAST_SHARE);
    }
    return &row->gaps;
}

// Where only some CPUs were recorded, a feature may have run on the others. What was seen there can
// be a burst, but says nothing of what is usual. So the search is repeated without that time,
// except for what is in the burst at *SPAN.
static bool confirm_burst(struct change_search *search, struct series series, uint64_t cpu_bits,
                          struct burst *burst, struct span *span) {
    CLEANUP(squeeze_release) struct squeeze squeeze = squeeze_make(search->activity->window);
    const struct span before = {.start_ns = ALL_TIME.start_ns, .end_ns = span->start_ns};
    const struct span after = {.start_ns = span->end_ns, .end_ns = ALL_TIME.end_ns};
    const struct table *gaps = gaps_of_cpus(search, cpu_bits);
    EACH_ROW (struct gap, gap, gaps) {
        if (gap->share == 0) {
            squeeze_cut(&squeeze, gap->span);
        } else {
            squeeze_cut(&squeeze, span_intersect(gap->span, before));
            squeeze_cut(&squeeze, span_intersect(gap->span, after));
        }
    }
    series = squeeze_series(&squeeze, series);
    if (!burst_find(&series, burst))
        return false;
    *span = squeeze_span(&squeeze, burst);
    return true;
}

// Fills in all of the finding but its host.
static bool find_change(struct change_search *search, struct feature *feature,
                        struct finding *finding) {
    struct series series = activity_series(feature);
    series.least_extra = MAX(LEAST_EXTRA_SAMPLES, ratio(LEAST_EXTRA_NS, search->sample_ns));
    series.least_rise = ratio(LEAST_RISE_CPUS * BURST_BIN_NS, search->sample_ns);
    struct series recorded = squeeze_series(&search->recorded, series);
    struct burst burst;
    if (!burst_find(&recorded, &burst))
        return false;
    struct span span = squeeze_span(&search->recorded, &burst);
    if (search->has_partial_gaps &&
        !confirm_burst(search, series, feature->host_cpu_bits, &burst, &span))
        return false;
    uint64_t recorded_ns = coverage_ns(&search->coverage, span);
    double each = ratio(feature->host_total, feature->host_samples);
    *finding = (struct finding){.score = burst.score,
                                .process = feature->process,
                                .frame = feature->frame,
                                .span = span,
                                .unrecorded_ns = span_ns(span) - MIN(recorded_ns, span_ns(span)),
                                .rate = ratio(each * (double)burst.samples, recorded_ns),
                                .samples = burst.samples,
                                .repeats = burst.repeats};
    if (burst.samples < feature->host_samples)
        finding->usual_rate = each * burst.usual / BURST_BIN_NS;
    return true;
}

void findings_add_changes(struct findings *changes, struct activity *activity, uint32_t host,
                          const struct stretches *stretches, uint64_t sample_ns) {
    struct change_search search = {.activity = activity,
                                   .stretches = stretches,
                                   .sample_ns = sample_ns,
                                   .coverage = coverage_of(stretches, ALL_CPU_BITS),
                                   .recorded = squeeze_make(activity->window),
                                   .cpu_gaps = TABLE_KEYED(struct cpu_gaps, gaps)};
    CLEANUP(table_release) struct table gaps = coverage_gaps(&search.coverage, activity->window, 1);
    EACH_ROW (struct gap, gap, &gaps) {
        if (gap->share == 0)
            squeeze_cut(&search.recorded, gap->span);
        else
            search.has_partial_gaps = true;
    }
    CLEANUP(table_release) struct table candidates = TABLE_OF(struct finding);
    EACH_ROW (uint32_t, number, &activity->active) {
        struct finding finding;
        if (!find_change(&search, activity_feature(activity, *number), &finding))
            continue;
        finding.host = host;
        must(table_append(&candidates, &finding));
    }
    keep_best(changes, &candidates, false);
    EACH_ROW (struct cpu_gaps, row, &search.cpu_gaps)
        table_release(&row->gaps);
    table_release(&search.cpu_gaps);
    squeeze_release(&search.recorded);
    coverage_release(&search.coverage);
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

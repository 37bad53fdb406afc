#include "client/view/analysis/findings.h"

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

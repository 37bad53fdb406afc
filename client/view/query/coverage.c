#include "client/view/query/coverage.h"

struct coverage coverage_make(void) {
    struct coverage coverage = {.steps = TABLE_KEYED(struct coverage_step, cpus)};
    // So that every time is in some step.
    table_upsert(&coverage.steps, &(struct coverage_step){.start_ns = ALL_TIME.start_ns});
    return coverage;
}

static void add_change(struct coverage *coverage, int64_t time_ns, int sign, double share) {
    struct coverage_step *step =
        table_upsert(&coverage->steps, &(struct coverage_step){.start_ns = time_ns});
    step->cpus += sign;
    step->whole_cpus += share == 1 ? sign : 0;
    step->shares += sign * share;
}

void coverage_add(struct coverage *coverage, const struct stretches *stretches, uint64_t cpu_bits) {
    EACH_ROW (uint32_t, cpu, &stretches->cpus)
        coverage->cpus += (cpu_bits & CPU_BIT(*cpu)) != 0;
    EACH_ROW (struct stretch, stretch, &stretches->rows) {
        if (!(cpu_bits & CPU_BIT(stretch->cpu)))
            continue;
        add_change(coverage, stretch->span.start_ns, 1, stretch->share);
        add_change(coverage, stretch->span.end_ns, -1, stretch->share);
    }
}

// What a nanosecond of the step counts for.
static double time_share(const struct coverage_step *step) {
    return step->whole_cpus > 0 ? 1 : ratio(step->shares, step->cpus);
}

static double recorded_before_ns(const struct coverage_step *step, int64_t time_ns) {
    return step->before_ns + time_share(step) * (double)(time_ns - step->start_ns);
}

static int compare_steps(const void *left, const void *right) {
    const struct coverage_step *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns);
}

void coverage_finish(struct coverage *coverage) {
    table_sort(&coverage->steps, compare_steps);
    struct coverage_step last = {0};
    EACH_ROW (struct coverage_step, step, &coverage->steps) {
        step->before_ns = recorded_before_ns(&last, step->start_ns);
        step->cpus += last.cpus;
        step->whole_cpus += last.whole_cpus;
        // Rounding must leave no trace of a loss that has ended.
        step->shares = step->cpus == step->whole_cpus ? step->cpus : step->shares + last.shares;
        last = *step;
    }
}

struct coverage coverage_of(const struct stretches *stretches, uint64_t cpu_bits) {
    struct coverage coverage = coverage_make();
    coverage_add(&coverage, stretches, cpu_bits);
    coverage_finish(&coverage);
    return coverage;
}

void coverage_release(struct coverage *coverage) {
    table_release(&coverage->steps);
}

static const struct coverage_step *step_at(const struct coverage *coverage, int64_t time_ns) {
    const struct coverage_step *steps = coverage->steps.rows;
    uint32_t low = 0, high = coverage->steps.count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        if (steps[middle].start_ns <= time_ns)
            low = middle;
        else
            high = middle;
    }
    return &steps[low];
}

// The part of SPAN that is in the step.
static struct span step_part(const struct coverage *coverage, const struct coverage_step *step,
                             struct span span) {
    bool is_last = step == table_row(&coverage->steps, coverage->steps.count - 1);
    struct span whole = {.start_ns = step->start_ns,
                         .end_ns = is_last ? span.end_ns : step[1].start_ns};
    return span_intersect(whole, span);
}

uint64_t coverage_ns(const struct coverage *coverage, struct span span) {
    double to_start_ns = recorded_before_ns(step_at(coverage, span.start_ns), span.start_ns);
    double to_end_ns = recorded_before_ns(step_at(coverage, span.end_ns), span.end_ns);
    return (uint64_t)MAX(to_end_ns - to_start_ns, 0);
}

double coverage_share(const struct coverage *coverage, struct span span) {
    const struct coverage_step *last = step_at(coverage, span.end_ns);
    double cpu_ns = 0;
    for (const struct coverage_step *step = step_at(coverage, span.start_ns); step <= last; step++)
        cpu_ns += step->shares * (double)span_ns(step_part(coverage, step, span));
    return ratio(cpu_ns, (double)span_ns(span) * coverage->cpus);
}

struct table coverage_gaps(const struct coverage *coverage, struct span span, double least_share) {
    struct table gaps = TABLE_OF(struct gap);
    const struct coverage_step *last = step_at(coverage, span.end_ns);
    struct gap *open = NULL; // The gap that the step before is in.
    for (const struct coverage_step *step = step_at(coverage, span.start_ns); step <= last;
         step++) {
        struct gap gap = {.span = step_part(coverage, step, span),
                          .share = ratio(step->shares, coverage->cpus)};
        bool is_recorded =
            step->cpus > 0 && (uint32_t)step->cpus == coverage->cpus && gap.share >= least_share;
        if (is_recorded || span_ns(gap.span) == 0)
            open = NULL;
        else if (open && (open->share > 0) == (gap.share > 0))
            open->span.end_ns = gap.span.end_ns;
        else
            open = table_row(&gaps, must(table_append(&gaps, &gap)));
    }
    EACH_ROW (struct gap, gap, &gaps)
        gap->share = coverage_share(coverage, gap->span);
    return gaps;
}

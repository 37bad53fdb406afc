// Recorded time along one time axis: the stretches of several CPUs, or of several hosts, as one.
// At any time all of them were recorded, or some, or none.
#pragma once

#include "client/view/query/stretches.h"

// A set of CPUs. CPUs whose numbers are 64 apart share a bit.
#define CPU_BIT(cpu) (UINT64_C(1) << (cpu) % 64)
#define ALL_CPU_BITS UINT64_MAX

// From start_ns up to the next step. Until coverage_finish, steps are changes, and in no order.
struct coverage_step {
    int64_t start_ns;
    int32_t cpus;       // That were recorded at all,
    int32_t whole_cpus; // and without losses.
    double shares;      // The sum of theirs.
    double before_ns;   // The recorded time before it.
};

struct coverage {
    struct table steps;
    uint32_t cpus; // All that there are.
};

struct gap {
    struct span span;
    double share; // How much of its CPUs' time was recorded: 0 for none.
};

// Make one, add each host's stretches, and finish it before asking anything.
struct coverage coverage_make(void);
void coverage_add(struct coverage *coverage, const struct stretches *stretches, uint64_t cpu_bits);
void coverage_finish(struct coverage *coverage);
// The three in one, for one host.
struct coverage coverage_of(const struct stretches *stretches, uint64_t cpu_bits);
void coverage_release(struct coverage *coverage);

// How much of SPAN any CPU was recorded for. Where all lost some samples, time counts by their
// share.
uint64_t coverage_ns(const struct coverage *coverage, struct span span);
// The same as a share of the span, of all the CPUs' time: 1 if nothing is missing.
double coverage_share(const struct coverage *coverage, struct span span);

// A table of struct gap, in time order: the parts of SPAN in which a CPU was not recorded, or less
// than LEAST_SHARE of the samples were kept. A gap has either no record at all, or some throughout.
struct table coverage_gaps(const struct coverage *coverage, struct span span, double least_share);

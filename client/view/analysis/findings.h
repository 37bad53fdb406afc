// What stands out: intervals unlike the rest of their host's recording, and hosts unlike the rest
// of a fleet. Each comes with the stack that explains it.
#pragma once

#include "client/view/analysis/activity.h"
#include "client/view/query/stretches.h"

#define FINDINGS_MAX 5
// Time in which less than this was recorded is no baseline. A smaller loss can't fake a finding,
// which takes a rate of one and a half times another.
#define FINDINGS_LEAST_SHARE 0.75

struct finding {
    double score;
    uint32_t host;
    uint32_t process; // These two are a feature of the activity.
    uint32_t frame;
    struct span span;
    uint64_t unrecorded_ns; // Of that span.
    double rate;            // Weight a nanosecond, there and elsewhere.
    double usual_rate;
    uint64_t samples;
    uint32_t repeats;

    // Set by findings_explain.
    uint32_t pid; // The busiest.
    uint32_t pids;
    uint32_t unit;
    double kernel_share;
    uint32_t stack;     // Of the activity's catalog: the heaviest path from the root.
    uint32_t key_depth; // How many of its outer frames most of the samples share.
    double key_share;
};

struct findings {
    struct finding items[FINDINGS_MAX]; // The highest score first.
    uint32_t count;
};

// Looks at the host that ACTIVITY is reading. SAMPLE_NS is what a sample is worth, or 0 if not
// time.
void findings_add_changes(struct findings *changes, struct activity *activity, uint32_t host,
                          const struct stretches *stretches, uint64_t sample_ns);
// After the last of HOSTS hosts, the XOR of whose numbers is HOSTS_MASK.
void findings_add_odd_hosts(struct findings *odd, const struct activity *activity, uint32_t hosts,
                            uint32_t hosts_mask, double least_rate);

// Reads the findings' samples again.
void findings_explain(struct findings *findings, struct activity *activity, struct query *query,
                      const struct filter *filter);

#include "client/view/query/runs.h"

struct cpu_state {
    uint32_t host;
    uint32_t cpu;
    int64_t since_ns; // 0 while nothing is known to run.
    uint32_t tid;
};

struct table runs_read(struct query *query, const struct filter *filter, struct catalog *catalog) {
    struct table runs = TABLE_OF(struct run);
    CLEANUP(table_release) struct table cpus = TABLE_KEYED(struct cpu_state, since_ns);
    struct filter switches = filter_for_kind(filter, STREAM_SWITCHES);
    // A switch has no stack to match.
    switches.names[FILTER_SYMBOL].count = switches.names[FILTER_MODULE].count = 0;
    EACH_SLICE (slice, query, &switches)
        EACH_SAMPLE (sample, slice) {
            struct cpu_state *cpu =
                table_upsert(&cpus, &(struct cpu_state){slice->source->host, sample->cpu});
            uint32_t tid = slice_thread(slice, sample->thread)->tid;
            int64_t time_ns = (int64_t)sample->time_ns;
            bool leaves = sample->flags & SWITCH_OUT;
            if (leaves && tid != 0 && tid == cpu->tid && cpu->since_ns > 0 &&
                time_ns >= cpu->since_ns) {
                struct run run = {{cpu->since_ns, time_ns},
                                  catalog_add_thread(catalog, slice, sample->thread),
                                  sample->cpu,
                                  sample->flags & SWITCH_PREEMPTED};
                must(table_append(&runs, &run));
            }
            cpu->since_ns = leaves ? 0 : time_ns;
            cpu->tid = tid;
        }
    return runs;
}

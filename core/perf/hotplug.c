#include "core/perf/hotplug.h"

#include "core/process/cpus.h"

int hotplug_init(struct hotplug *hotplug, const struct hotplug_operations *operations,
                 void *context, struct error *error) {
    struct cpu_list possible;
    int r = cpu_list_read("possible", &possible);
    if (r < 0)
        return error_set(error, r, "can't list the CPUs in /sys: %s", strerror(-r));
    bool *is_open = calloc((size_t)possible.limit, sizeof *is_open);
    if (!is_open)
        return error_set(error, -ENOMEM, "out of memory");
    *hotplug = (struct hotplug){.operations = operations,
                                .context = context,
                                .cpu_limit = possible.limit,
                                .is_open = is_open};
    return 0;
}

void hotplug_release(struct hotplug *hotplug) {
    free(TAKE(hotplug->is_open));
}

void hotplug_close(struct hotplug *hotplug, int cpu) {
    if (hotplug->is_open[cpu])
        hotplug->operations->close(hotplug->context, cpu);
    hotplug->is_open[cpu] = false;
}

static int open_online(struct hotplug *hotplug, struct error *error) {
    struct cpu_list online;
    int result = cpu_list_read("online", &online);
    if (result < 0)
        return error_set(error, result, "can't list the CPUs in /sys: %s", strerror(-result));
    for (int cpu = 0; cpu < hotplug->cpu_limit; cpu++) {
        if (hotplug->is_open[cpu] || !online.has[cpu])
            continue;
        struct error why;
        int r = hotplug->operations->open(hotplug->context, cpu, &why);
        hotplug->is_open[cpu] = r == 0;
        if (r < 0 && r != -ENODEV) {
            result = r;
            *error = why;
        }
    }
    return result;
}

int hotplug_check(struct hotplug *hotplug, struct error *error) {
    bool has_closed_cpu = false;
    for (int cpu = 0; cpu < hotplug->cpu_limit; cpu++) {
        if (hotplug->is_open[cpu] && !hotplug->operations->is_alive(hotplug->context, cpu))
            hotplug_close(hotplug, cpu);
        has_closed_cpu |= !hotplug->is_open[cpu];
    }
    return has_closed_cpu ? open_online(hotplug, error) : 0;
}

#include "daemon/recorder/pipeline/overruns.h"

#define MERGE_NS (10 * NS_PER_SEC)

void overruns_init(struct overruns *overruns, uint64_t time_ns) {
    overruns->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    overruns->collected_ns = time_ns;
}

void overrun_describe_tenant(const struct overrun *overrun, json_object **object) {
    if (overrun->uid != UINT32_MAX)
        json_set_int(object, "uid", overrun->uid);
    json_set_text(object, "cgroup", overrun->cgroup);
    json_set_text(object, "process", overrun->process);
}

static void write_note(struct overrun *overrun, struct history *history) {
    if (overrun->unnoted_count == 0)
        return;
    CLEANUP(json_object_putp) json_object *tenant = json_object_new_object();
    overrun_describe_tenant(overrun, &tenant);
    struct history_note note = {.kind = NOTE_OVER_BUDGET,
                                .time_ns = overrun->unnoted_since_ns,
                                .duration_ns = overrun->last_ns - overrun->unnoted_since_ns,
                                .value = (int64_t)overrun->unnoted_count,
                                .key = overrun->budget,
                                .text = json_serialize(tenant)};
    if (note.text && history_add_note(history, note) == 0)
        overrun->unnoted_count = 0;
}

static bool is_same(const struct overrun *a, const struct overrun *b) {
    return a->tenant_id == b->tenant_id && a->uid == b->uid && streq(a->budget, b->budget);
}

// Moves the refusal's entry to the front, or makes one there.
static struct overrun *bring_to_front(struct overrun_list *list, const struct refusal *refusal,
                                      struct history *history) {
    struct overrun entry = {.budget = budget_name(refusal->budget),
                            .tenant_id = refusal->tenant_id,
                            .uid = refusal->uid};
    size_t at = 0;
    while (at < list->count && !is_same(&list->entries[at], &entry))
        at++;
    if (at < list->count)
        entry = list->entries[at];
    else if (list->count < OVERRUNS_MAX)
        list->count++;
    else
        write_note(&list->entries[--at], history);
    memmove(list->entries + 1, list->entries, at * sizeof entry);
    list->entries[0] = entry;
    return list->entries;
}

void overruns_collect(struct overruns *overruns, const struct processes *processes,
                      struct history *history, uint64_t time_ns, bool all) {
    struct overrun_list *list = &overruns->list;
    struct refusal refusal;
    LOCKED(&overruns->lock);
    // A flood is refused anew while this runs, and has to wait for the next call.
    for (size_t taken = 0;
         taken < TENANTS_MAX && tenants_take_refusal(processes->tenants, &refusal); taken++) {
        struct overrun *overrun = bring_to_front(list, &refusal, history);
        const struct process *process = processes_find(processes, refusal.pid);
        memcpy(overrun->cgroup, refusal.cgroup, sizeof overrun->cgroup);
        if (process && *process->comm)
            memcpy(overrun->process, process->comm, sizeof overrun->process);
        if (overrun->unnoted_count == 0)
            overrun->unnoted_since_ns = MIN(overruns->collected_ns, time_ns);
        overrun->count += refusal.count;
        overrun->unnoted_count += refusal.count;
        overrun->last_ns = time_ns;
    }
    for (size_t i = 0; i < list->count; i++)
        if (all || list->entries[i].unnoted_since_ns + MERGE_NS <= time_ns)
            write_note(&list->entries[i], history);
    overruns->collected_ns = time_ns;
}

void overruns_read(struct overruns *overruns, struct overrun_list *list) {
    LOCKED(&overruns->lock);
    *list = overruns->list;
}

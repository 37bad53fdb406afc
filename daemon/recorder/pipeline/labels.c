#include "daemon/recorder/pipeline/labels.h"

void label_unref(struct label *label) {
    if (label && --label->references == 0)
        free(label);
}

void labels_release(struct labels *labels) {
    for (size_t i = 0; i < LABEL_SLOTS; i++)
        label_unref(TAKE(labels->slots[i]));
}

// Makes a copy of DRAFT that owns its strings.
static struct label *copy_label(const struct label *draft) {
    const char *const texts[] = {draft->comm,   draft->process, draft->executable,
                                 draft->cgroup, draft->unit,    draft->container};
    size_t size = sizeof *draft;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        size += strlen(texts[i]) + 1;
    struct label *label = malloc(size);
    if (!label)
        return NULL;
    *label = *draft;
    const char **const copies[] = {&label->comm,   &label->process, &label->executable,
                                   &label->cgroup, &label->unit,    &label->container};
    char *end = label->text;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        *copies[i] = end;
        end = stpcpy(end, texts[i]) + 1;
    }
    return label;
}

static void describe_thread(struct label *draft, const struct thread *thread) {
    const struct process *process = thread->process;
    draft->thread_version = thread->version;
    draft->process_version = process->version;
    if (*thread->comm)
        draft->comm = thread->comm;
    draft->process = *process->comm ? process->comm : draft->comm;
    if (process->executable)
        draft->executable = process->executable;
    if (!process->identity)
        return;
    draft->uid = process->identity->uid;
    draft->cgroup = process->identity->cgroup;
    draft->unit = process->identity->unit;
    draft->container = process->identity->container;
}

static bool is_current(const struct label *label, uint32_t pid, uint32_t tid,
                       const struct thread *thread, const char *name) {
    if (!label || label->pid != pid || label->tid != tid)
        return false;
    if (!thread)
        return label->thread_version == 0 && streq(label->comm, name);
    return label->thread_version == thread->version &&
           label->process_version == thread->process->version;
}

struct label *labels_get(struct labels *labels, uint32_t pid, uint32_t tid,
                         const struct thread *thread, const char *name) {
    struct label **slot = &labels->slots[tid % LABEL_SLOTS];
    if (!is_current(*slot, pid, tid, thread, name)) {
        struct label draft = {.references = 1,
                              .pid = pid,
                              .tid = tid,
                              .uid = CHUNK_UNKNOWN_UID,
                              .comm = name,
                              .process = name,
                              .executable = "",
                              .cgroup = "",
                              .unit = "",
                              .container = ""};
        if (thread)
            describe_thread(&draft, thread);
        label_unref(*slot);
        *slot = copy_label(&draft);
    }
    if (*slot)
        (*slot)->references++;
    return *slot;
}

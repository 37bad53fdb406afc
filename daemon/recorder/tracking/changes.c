#include "daemon/recorder/tracking/changes.h"

#include "daemon/base/lock.h"
#include "daemon/recorder/tracking/files.h"

#define MAX_CHANGES 100000
#define LOSS_SLOTS 256

struct changes {
    pthread_mutex_t lock;
    struct table queue;
    uint64_t order;
    uint64_t gap_ns; // The start of a gap that is not in the queue yet, or 0.
    uint64_t gap_end_ns;
    bool has_open_gap;
    // Pids whose loss is in the queue already, so that a flood makes one change.
    uint32_t threads_lost[LOSS_SLOTS];
    uint32_t mappings_lost[LOSS_SLOTS];
};

void change_release(struct change *change) {
    if (change->kind == CHANGE_MAP || change->kind == CHANGE_UNMAPPED)
        files_count_owner(change->range.owner, -1);
    if (change->kind == CHANGE_JIT_FOLDER)
        closep(&change->folder.fd);
    free(change->data);
}

struct changes *changes_new(void) {
    struct changes *changes = malloc(sizeof *changes);
    if (changes)
        *changes =
            (struct changes){.lock = PTHREAD_MUTEX_INITIALIZER, .queue = TABLE_OF(struct change)};
    return changes;
}

void changes_free(struct changes *changes) {
    if (!changes)
        return;
    for (uint32_t i = 0; i < changes->queue.count; i++)
        change_release(table_row(&changes->queue, i));
    table_release(&changes->queue);
    free(changes);
}

static void widen_gap(struct changes *changes, uint64_t start_ns, uint64_t end_ns) {
    if (changes->gap_ns == 0 || start_ns < changes->gap_ns)
        changes->gap_ns = start_ns;
    changes->gap_end_ns = MAX(changes->gap_end_ns, end_ns);
}

static void append(struct changes *changes, struct change change) {
    change.order = changes->order++;
    if (changes->queue.count >= MAX_CHANGES || table_append(&changes->queue, &change) < 0) {
        // A loss that can't be noted goes on until the next take.
        changes->has_open_gap = true;
        widen_gap(changes, change.time_ns, change.time_ns);
        change_release(&change);
    }
}

void changes_add(struct changes *changes, struct change change) {
    LOCKED(&changes->lock);
    append(changes, change);
}

void changes_note_loss(struct changes *changes, enum change_kind kind, uint32_t pid,
                       uint64_t time_ns) {
    LOCKED(&changes->lock);
    uint32_t *noted = kind == CHANGE_THREADS_LOST ? changes->threads_lost : changes->mappings_lost;
    if (noted[pid % LOSS_SLOTS] == pid)
        return;
    noted[pid % LOSS_SLOTS] = pid;
    append(changes, (struct change){.time_ns = time_ns, .kind = kind, .pid = pid});
}

void changes_note_gap(struct changes *changes, uint64_t start_ns, uint64_t end_ns) {
    LOCKED(&changes->lock);
    widen_gap(changes, start_ns, end_ns);
}

void changes_take(struct changes *changes, struct table *out, uint64_t time_ns) {
    LOCKED(&changes->lock);
    uint32_t count = changes->queue.count;
    bool has_gap = changes->gap_ns != 0;
    if (count == 0 && !has_gap)
        return;
    int first = table_extend(out, count + has_gap);
    if (first < 0)
        return;
    struct change *taken = table_row(out, (uint32_t)first);
    for (uint32_t i = 0; i < count; i++) {
        taken[i] = *(struct change *)table_row(&changes->queue, i);
        if (taken[i].kind == CHANGE_THREADS_LOST || taken[i].kind == CHANGE_MAPPINGS_LOST)
            taken[i].end_ns = time_ns;
    }
    if (has_gap)
        taken[count] =
            (struct change){.time_ns = changes->gap_ns,
                            .order = changes->order++,
                            .kind = CHANGE_GAP,
                            .end_ns = changes->has_open_gap ? time_ns : changes->gap_end_ns};
    changes->gap_ns = 0;
    changes->has_open_gap = false;
    table_release(&changes->queue);
    memset(changes->threads_lost, 0, sizeof changes->threads_lost);
    memset(changes->mappings_lost, 0, sizeof changes->mappings_lost);
}

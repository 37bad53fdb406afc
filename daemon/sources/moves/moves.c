#include "daemon/sources/moves/moves.h"

#include "arch/arch.h"
#include "daemon/recorder/harvest/round.h"
#include "daemon/recorder/tracking/tracking.h"
#include "daemon/sources/bpf/loader.h"
#include "daemon/sources/moves/bpf/shared.h"

#include <sys/syscall.h>

#define MAX_MOVES_IN_ROUND 256 // As many as the queue holds.

static _Alignas(8) const uint8_t object[] = {
#include "daemon/sources/moves.bpf.h"
};

struct moves {
    struct source source;
    struct loader *loader; // These two are fixed once it is open. NULL if it has no hook.
    struct move_state *state;
    uint64_t collected_ns; // Harvest's.
};

static struct moves *of(struct source *source) {
    return CONTAINER_OF(source, struct moves, source);
}

static int start_program(struct moves *moves, const char *program, const char *other) {
    struct move_settings settings = {.pid_namespace =
                                         procfs_pid_namespace(moves->source.tracking->proc_fd),
                                     .mremap_number = SYS_mremap,
                                     .syscall_word = arch_host()->saved.syscall};
    CLEANUP(loader_freep) struct loader *loader = NULL;
    int r = loader_open(object, sizeof object, &loader);
    if (r < 0)
        return r;
    loader_leave_out(loader, other);
    void *state = NULL;
    r = loader_load(loader, &settings, sizeof settings, &state);
    if (r == 0)
        r = loader_attach(loader, program, NULL);
    if (r < 0)
        return r;
    moves->loader = TAKE(loader);
    moves->state = state;
    return 0;
}

// A host without BPF is told so by the waits.
static int open_moves(struct source *source, struct error *error UNUSED) {
    if (start_program(of(source), "on_tree_write", "on_copy") < 0)
        (void)start_program(of(source), "on_copy", "on_tree_write");
    of(source)->collected_ns = now_ns();
    return 0;
}

static void close_moves(struct source *source) {
    loader_free(of(source)->loader);
}

static bool take_flag(uint32_t *flag) {
    return __atomic_exchange_n(flag, false, __ATOMIC_ACQ_REL);
}

// The changes are queued before the round is delivered, so they reach the replay in time.
static void collect(struct source *source, struct round *round) {
    struct moves *moves = of(source);
    struct changes *changes = source->tracking->changes;
    uint64_t since_ns = moves->collected_ns;
    moves->collected_ns = round->horizon_ns;
    if (!moves->loader || !take_flag(&moves->state->has_moves))
        return;
    struct move move;
    for (int i = 0; i < MAX_MOVES_IN_ROUND && loader_pop(moves->loader, "moves", &move) == 0; i++)
        changes_add(changes, (struct change){.time_ns = move.time_ns,
                                             .kind = CHANGE_MOVE,
                                             .pid = (uint32_t)move.pid,
                                             .range = {.start = move.start, .end = move.end}});
    if (take_flag(&moves->state->has_lost_moves))
        changes_note_gap(changes, since_ns, now_ns());
}

const struct source_type source_moves = {
    .size = sizeof(struct moves), .open = open_moves, .close = close_moves, .collect = collect};

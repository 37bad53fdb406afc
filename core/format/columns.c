#include "core/format/columns.h"

#define COLUMN(id, table, type, member, coding, refers_to)                                         \
    { id, table, offsetof(struct type, member), sizeof((struct type){0}.member), coding, refers_to }
#define MODULE(id, ...) COLUMN(id, CHUNK_MODULES, chunk_module, __VA_ARGS__)
#define FRAME(id, ...) COLUMN(id, CHUNK_FRAMES, chunk_frame, __VA_ARGS__)
#define STACK(id, ...) COLUMN(id, CHUNK_STACKS, chunk_stack, __VA_ARGS__)
#define THREAD(id, ...) COLUMN(id, CHUNK_THREADS, chunk_thread, __VA_ARGS__)
#define SAMPLE(id, ...) COLUMN(id, CHUNK_SAMPLES, chunk_sample, __VA_ARGS__)
#define NOTE(id, ...) COLUMN(id, CHUNK_NOTES, chunk_note, __VA_ARGS__)

const struct column chunk_columns[] = {
    MODULE(16, kind, CODING_PLAIN, REFERS_TO_NOTHING),
    MODULE(17, path, CODING_DELTA, REFERS_TO_STRINGS),
    MODULE(18, build_id, CODING_DELTA, REFERS_TO_STRINGS),

    FRAME(32, module, CODING_DELTA, CHUNK_MODULES),
    FRAME(33, name, CODING_DELTA, REFERS_TO_STRINGS),
    FRAME(34, offset, CODING_OFFSET, REFERS_TO_NOTHING),

    STACK(48, parent, CODING_PARENT, CHUNK_STACKS),
    STACK(49, frame, CODING_CALLEE, CHUNK_FRAMES),

    THREAD(64, pid, CODING_DELTA, REFERS_TO_NOTHING),
    THREAD(65, tid, CODING_DELTA, REFERS_TO_NOTHING),
    THREAD(66, uid, CODING_PLAIN, REFERS_TO_NOTHING),
    THREAD(67, comm, CODING_PLAIN, REFERS_TO_STRINGS),
    THREAD(68, process, CODING_PLAIN, REFERS_TO_STRINGS),
    THREAD(69, executable, CODING_PLAIN, REFERS_TO_STRINGS),
    THREAD(70, cgroup, CODING_PLAIN, REFERS_TO_STRINGS),
    THREAD(71, unit, CODING_PLAIN, REFERS_TO_STRINGS),
    THREAD(72, container, CODING_PLAIN, REFERS_TO_STRINGS),

    SAMPLE(80, cpu, CODING_PLAIN, REFERS_TO_NOTHING),
    SAMPLE(81, time_ns, CODING_TIME, REFERS_TO_NOTHING),
    SAMPLE(82, thread, CODING_BY_CPU, CHUNK_THREADS),
    SAMPLE(83, stack, CODING_PLAIN, CHUNK_STACKS),
    SAMPLE(84, value, CODING_PLAIN, REFERS_TO_NOTHING),
    SAMPLE(85, fields, CODING_DELTA, REFERS_TO_STRINGS),
    SAMPLE(86, peer, CODING_PLAIN, CHUNK_THREADS),
    SAMPLE(87, flags, CODING_PLAIN, REFERS_TO_NOTHING),

    NOTE(96, kind, CODING_PLAIN, REFERS_TO_NOTHING),
    NOTE(97, key, CODING_PLAIN, REFERS_TO_STRINGS),
    NOTE(98, time_ns, CODING_DELTA, REFERS_TO_NOTHING),
    NOTE(99, duration_ns, CODING_DELTA, REFERS_TO_NOTHING),
    NOTE(100, cpu_plus_one, CODING_PLAIN, REFERS_TO_NOTHING),
    NOTE(101, value, CODING_BY_KEY, REFERS_TO_NOTHING),
    NOTE(102, text, CODING_PLAIN, REFERS_TO_STRINGS),
};

const size_t chunk_column_count = ARRAY_SIZE(chunk_columns);

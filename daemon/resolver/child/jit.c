#include "daemon/resolver/child/jit.h"

#include "core/base/hash.h"

#define MAX_MAP_BYTES (256 * MIB) // Of all processes together.
#define MAX_WAITING (1U << 20)
#define MAX_WAITING_IN_PROCESS (1U << 16)
#define ABSENT_MAP_NS (2 * NS_PER_SEC)
// However a process rewrites its map, reading it takes at most this fraction of the time.
#define DUTY_DIVISOR 10
#define FREE_READING_NS (20 * NS_PER_MS)

struct waiting {
    uint64_t address;
    uint64_t id;
};

struct jit_process {
    uint64_t serial;
    struct jit_map map;
    struct table waiting;
    uint64_t batch; // In which `is_fresh` was decided.
    bool is_fresh;  // The map was read after this batch's samples were taken.
    uint64_t next_read_ns;
    UT_hash_handle hh;
};

static void read_map(struct jit *jit, struct jit_process *process, uint64_t address) {
    struct file_stamp stamp;
    CLEANUP(closep) int fd = channel_ask_file(jit->channel, MESSAGE_JIT_MAP, address, &stamp);
    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    // A map that was deleted is still the best knowledge of its process.
    process->is_fresh = fd < 0;
    process->next_read_ns = start_ns + ABSENT_MAP_NS;
    if (fd < 0)
        return;
    jit->map_bytes -= jit_map_memory_bytes(&process->map);
    channel_begin_risk(jit->channel, 0);
    process->is_fresh = jit_map_update(&process->map, fd, stamp.size) == 0;
    channel_end_risk(jit->channel);
    if (jit->map_bytes + jit_map_memory_bytes(&process->map) > MAX_MAP_BYTES)
        jit_map_release(&process->map);
    jit->map_bytes += jit_map_memory_bytes(&process->map);
    uint64_t took_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
    process->next_read_ns = took_ns < FREE_READING_NS ? 0 : start_ns + took_ns * DUTY_DIVISOR;
}

static struct jit_process *find_process(struct jit *jit, uint64_t serial) {
    struct jit_process *process;
    HASH_FIND(hh, jit->processes, &serial, sizeof serial, process);
    if (process)
        return process;
    process = calloc(1, sizeof *process);
    channel_must(process ? 0 : -ENOMEM);
    process->serial = serial;
    process->waiting = TABLE_KEYED(struct waiting, id);
    HASH_ADD(hh, jit->processes, serial, sizeof serial, process);
    channel_must(HASH_WAS_ADDED(process) ? 0 : -ENOMEM);
    return process;
}

static uint64_t wait_for_name(struct jit *jit, struct jit_process *process, uint64_t address) {
    int row = table_find(&process->waiting, &address);
    if (row < 0 && jit->waiting < MAX_WAITING && process->waiting.count < MAX_WAITING_IN_PROCESS) {
        row = channel_must(
            table_intern(&process->waiting, &(struct waiting){address, jit->next_id++}));
        jit->waiting++;
    }
    return row < 0 ? 0 : ((struct waiting *)process->waiting.rows)[row].id;
}

const char *jit_find_name(struct jit *jit, uint64_t serial, uint64_t address, uint64_t *late_id) {
    struct jit_process *process = find_process(jit, serial);
    if (process->batch != jit->batch) {
        process->batch = jit->batch;
        process->is_fresh = false;
        if (clock_ns(CLOCK_MONOTONIC) >= process->next_read_ns)
            read_map(jit, process, address);
    }
    // A stale map may name code that has been replaced since.
    int name = process->is_fresh ? jit_map_find(&process->map, address) : -ENOENT;
    *late_id = name < 0 ? wait_for_name(jit, process, address) : 0;
    return name < 0 ? "" : strings_get(&process->map.names, (uint32_t)name);
}

void jit_put_late_names(struct jit *jit, uint64_t serial, bool has_ended, struct buffer *results) {
    struct jit_process *process = find_process(jit, serial);
    struct table waiting = process->waiting;
    process->waiting = TABLE_KEYED(struct waiting, id);
    if (waiting.count > 0)
        read_map(jit, process, 0);
    for (uint32_t i = 0; i < waiting.count; i++) {
        const struct waiting *entry = table_row(&waiting, i);
        int name = jit_map_find(&process->map, entry->address);
        if (name >= 0 && results->size < RESOLVER_MAX_MESSAGE_BYTES / 2) {
            buffer_put_varint(results, entry->id);
            buffer_put_string(results, strings_get(&process->map.names, (uint32_t)name));
        } else if (!has_ended) {
            channel_must(table_intern(&process->waiting, entry));
        }
    }
    buffer_put_varint(results, 0);
    jit->waiting -= waiting.count - process->waiting.count;
    table_release(&waiting);
    if (has_ended) {
        jit->map_bytes -= jit_map_memory_bytes(&process->map);
        jit_map_release(&process->map);
        HASH_DEL(jit->processes, process);
        free(process);
    }
}

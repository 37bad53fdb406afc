#include "daemon/resolver/child/jit.h"

#include "core/base/hash.h"
#include "core/symbols/jit_map.h"

#define MAX_BYTES (128 * MIB) // Of all processes together.
#define MAX_WAITING_IN_PROCESS 65536
#define MAX_LATE_BYTES (8 * MIB) // At one time.
#define ABSENT_MAP_NS (2 * NS_PER_SEC)

struct waiting {
    uint64_t address;
    uint64_t id;
};

struct jit_process {
    uint64_t serial;
    uint64_t tenant;
    int64_t held_bytes;
    struct jit_map map;
    uint64_t edition_id; // Stands for this map in its present edition.
    uint64_t read_bytes; // Over its whole life.
    bool was_evicted;
    struct table waiting;
    uint64_t batch; // In which `is_fresh` was decided.
    bool is_fresh;  // The map was read after this batch's samples were taken.
    uint64_t next_read_ns;
    UT_hash_handle hh;
};

struct defined_frame {
    uint64_t address;
    uint64_t id;  // Of the map's edition, or of a late name.
    int64_t line; // Negative for a late name.
    uint32_t number;
    bool has_name;
};

void jit_init(struct jit *jit, struct meter *meter, struct results *results) {
    *jit = (struct jit){
        .meter = meter,
        .results = results,
        // Ids must not repeat those of an earlier resolver, which can't have made one in 16 ns.
        .next_id = clock_ns(CLOCK_MONOTONIC) / 16,
        .batch = 1,
        .open_fd = -1,
        .frames = TABLE_KEYED(struct defined_frame, number)};
    holdings_init(&jit->holdings);
}

static void count_memory(struct jit *jit, struct jit_process *process) {
    int64_t bytes =
        (int64_t)(jit_map_memory_bytes(&process->map) + table_memory_bytes(&process->waiting));
    if (bytes != process->held_bytes)
        holdings_add(&jit->holdings, process->tenant, bytes - process->held_bytes);
    process->held_bytes = bytes;
}

static void empty(struct jit *jit, struct jit_process *process) {
    jit_map_release(&process->map);
    table_release(&process->waiting);
    process->is_fresh = false;
    process->was_evicted = true;
    count_memory(jit, process);
}

static void make_room(struct jit *jit) {
    while (jit->holdings.total_bytes > (int64_t)MAX_BYTES) {
        uint64_t tenant = holdings_largest_tenant(&jit->holdings);
        struct jit_process *oldest = NULL;
        struct jit_process *process, *next;
        HASH_ITER (hh, jit->processes, process, next)
            if (process->tenant == tenant && process->held_bytes > 0 &&
                (!oldest || process->batch < oldest->batch))
                oldest = process;
        if (!oldest)
            return;
        empty(jit, oldest);
    }
}

static void close_map(struct jit *jit) {
    closep(&jit->open_fd);
    jit->open_process = NULL;
}

void jit_end_batch(struct jit *jit) {
    close_map(jit);
    make_room(jit);
    jit->batch++;
}

static uint64_t open_map(struct jit *jit, struct jit_process *process) {
    struct file_stamp stamp = {0};
    close_map(jit);
    jit->open_fd = channel_ask_file(jit->meter->channel, MESSAGE_JIT_MAP, 0, &stamp);
    jit->open_process = process;
    return stamp.size;
}

// Reading more than the file holds means that it has been rewritten.
static enum reading_kind kind_of_reading(const struct jit_process *process) {
    bool is_repeated = process->was_evicted || process->read_bytes > 2 * JIT_MAP_MAX_BYTES ||
                       process->read_bytes > process->map.next_offset + MIB;
    return is_repeated ? READING_AGAIN : READING_FIRST;
}

static void update_map(struct jit *jit, struct jit_process *process, uint64_t size) {
    struct jit_map *map = &process->map;
    uint32_t edition = map->edition;
    uint64_t offset = map->next_offset;
    process->is_fresh = jit_map_update(map, jit->open_fd, size) == 0;
    if (map->edition != edition || process->was_evicted)
        process->edition_id = jit->next_id++;
    if (map->edition != edition)
        offset = map->first_offset;
    process->read_bytes += size - MIN(size, offset);
    process->was_evicted = false;
}

static void read_map(struct jit *jit, struct jit_process *process) {
    enum reading_kind kind = kind_of_reading(process);
    process->is_fresh = false;
    if (!meter_allows(jit->meter, kind))
        return;
    meter_start(jit->meter, 0);
    uint64_t size = open_map(jit, process);
    if (jit->open_fd >= 0) {
        process->next_read_ns = 0;
        update_map(jit, process, size);
    } else {
        // A map that was deleted is still the best knowledge of its process.
        process->is_fresh = true;
        if (process->map.next_offset == 0)
            process->next_read_ns = clock_ns(CLOCK_MONOTONIC) + ABSENT_MAP_NS;
    }
    meter_stop(jit->meter, kind);
    count_memory(jit, process);
    make_room(jit);
}

static struct jit_process *find_process(struct jit *jit) {
    const struct request *request = &jit->meter->request;
    struct jit_process *process;
    HASH_FIND(hh, jit->processes, &request->process, sizeof request->process, process);
    if (process)
        return process;
    process = calloc(1, sizeof *process);
    channel_must(process ? 0 : -ENOMEM);
    process->serial = request->process;
    process->tenant = request->tenant;
    process->edition_id = jit->next_id++;
    process->waiting = TABLE_KEYED(struct waiting, id);
    jit_map_init(&process->map);
    HASH_ADD(hh, jit->processes, serial, sizeof process->serial, process);
    channel_must(HASH_WAS_ADDED(process) ? 0 : -ENOMEM);
    return process;
}

// NULL if it can't be had.
static const char *read_name(struct jit *jit, struct jit_process *process, int line,
                             uint64_t address) {
    const char *name = jit_map_name(&process->map, -1, line, address);
    if (name || !meter_allows(jit->meter, READING_FIRST))
        return name;
    meter_start(jit->meter, 0);
    if (jit->open_process != process)
        open_map(jit, process);
    name = jit_map_name(&process->map, jit->open_fd, line, address);
    meter_stop(jit->meter, READING_FIRST);
    count_memory(jit, process);
    return name;
}

// 0 if too many are waiting.
static uint64_t wait_for_name(struct jit *jit, struct jit_process *process, uint64_t address) {
    int row = table_find(&process->waiting, &address);
    if (row < 0 && process->waiting.count < MAX_WAITING_IN_PROCESS) {
        struct waiting waiting = {.address = address, .id = jit->next_id++};
        row = channel_must(table_intern(&process->waiting, &waiting));
        count_memory(jit, process);
    }
    return row < 0 ? 0 : ((struct waiting *)table_row(&process->waiting, (uint32_t)row))->id;
}

// Puts the frame by its number, if it has one.
static const struct defined_frame *put_if_defined(struct jit *jit,
                                                  const struct defined_frame *key) {
    if (jit->frames_edition != jit->results->edition)
        table_clear(&jit->frames);
    jit->frames_edition = jit->results->edition;
    int row = table_find(&jit->frames, key);
    if (row < 0)
        return NULL;
    const struct defined_frame *frame = table_row(&jit->frames, (uint32_t)row);
    results_put_frame(jit->results, frame->number);
    return frame;
}

static void define(struct jit *jit, struct defined_frame frame, const char *name) {
    struct frame_definition definition = {
        .address = frame.address, .late_id = name ? 0 : frame.id, .name = name};
    frame.number = results_define_frame(jit->results, definition);
    frame.has_name = name && *name;
    channel_must(table_intern(&jit->frames, &frame));
}

bool jit_put_frame(struct jit *jit, uint64_t address) {
    struct jit_process *process = find_process(jit);
    if (process->batch != jit->batch) {
        process->batch = jit->batch;
        process->is_fresh = false;
        if (clock_ns(CLOCK_MONOTONIC) >= process->next_read_ns)
            read_map(jit, process);
    }
    // A stale map may name code that has been replaced since.
    int line = process->is_fresh ? jit_map_find(&process->map, address) : -ENOENT;
    if (line >= 0) {
        struct defined_frame frame = {.address = address, .id = process->edition_id, .line = line};
        const struct defined_frame *defined = put_if_defined(jit, &frame);
        if (defined)
            return defined->has_name;
        const char *name = read_name(jit, process, line, address);
        if (name) {
            define(jit, frame, name);
            return *name;
        }
    }
    struct defined_frame frame = {
        .address = address, .id = wait_for_name(jit, process, address), .line = -1};
    if (frame.id == 0)
        results_define_frame(jit->results, (struct frame_definition){.address = address});
    else if (!put_if_defined(jit, &frame))
        define(jit, frame, NULL);
    return false;
}

static void put_waiting_names(struct jit *jit, struct jit_process *process) {
    CLEANUP(table_release) struct table waiting = process->waiting;
    process->waiting = TABLE_KEYED(struct waiting, id);
    size_t bytes = 0;
    for (uint32_t i = 0; i < waiting.count; i++) {
        const struct waiting *entry = table_row(&waiting, i);
        int line = bytes < MAX_LATE_BYTES ? jit_map_find(&process->map, entry->address) : -ENOENT;
        const char *name = line < 0 ? NULL : read_name(jit, process, line, entry->address);
        if (name) {
            bytes += strlen(name);
            results_put_late_name(jit->results, entry->id, name);
        } else {
            channel_must(table_intern(&process->waiting, entry));
        }
    }
    count_memory(jit, process);
}

void jit_put_late_names(struct jit *jit, bool has_ended) {
    struct jit_process *process = find_process(jit);
    if (process->waiting.count > 0)
        read_map(jit, process);
    if (process->waiting.count > 0 && process->is_fresh)
        put_waiting_names(jit, process);
    if (!has_ended)
        return;
    close_map(jit);
    empty(jit, process);
    HASH_DEL(jit->processes, process);
    free(process);
}

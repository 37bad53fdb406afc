#include "client/view/query/tally.h"

#include <strings.h>

static const char *const key_names[KEY_COUNT] = {
    "time", "host", "event", "unit",   "container", "process", "comm",
    "pid",  "tid",  "cpu",   "module", "symbol",    "srcline",
};

const char *key_name(enum key key) {
    return key_names[key];
}

static int find_key(const char *name) {
    for (int key = 0; key < KEY_COUNT; key++)
        if (strcasecmp(name, key_names[key]) == 0)
            return key;
    // perf's words for them.
    return streq(name, "sym") ? KEY_SYMBOL : streq(name, "dso") ? KEY_MODULE : -EINVAL;
}

int keys_parse(const char *text, struct key_list *list) {
    CLEANUP(freep) char *copy = must_have(strdup(text));
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        int key = find_key(text_trim(word));
        if (key < 0)
            return key;
        if (!keys_have(list, key))
            list->keys[list->count++] = key;
    }
    return 0;
}

bool keys_have(const struct key_list *list, enum key key) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->keys[i] == key)
            return true;
    return false;
}

bool keys_have_frames(const struct key_list *list) {
    return keys_have(list, KEY_MODULE) || keys_have(list, KEY_SYMBOL) ||
           keys_have(list, KEY_SRCLINE);
}

struct tally tally_make(const struct key_list *keys, uint64_t quantum_ns, bool unknown_offsets) {
    unsigned detail = keys_have(keys, KEY_MODULE) ? DETAIL_MODULE : 0;
    if (keys_have(keys, KEY_SYMBOL))
        detail |=
            DETAIL_NAME | DETAIL_UNKNOWN_MODULE | (unknown_offsets ? DETAIL_UNKNOWN_OFFSET : 0);
    if (keys_have(keys, KEY_SRCLINE))
        detail |= DETAIL_LINE;
    return (struct tally){.keys = *keys,
                          .quantum_ns = quantum_ns,
                          .catalog = catalog_make(detail),
                          .groups = TABLE_OF(struct tally_group),
                          .rows = TABLE_KEYED(struct tally_row, sums),
                          .paths = paths_make(),
                          .frame_sums = TABLE_OF(struct tally_sums),
                          .touched = TABLE_OF(uint32_t)};
}

void tally_release(struct tally *tally) {
    catalog_release(&tally->catalog);
    paths_release(&tally->paths);
    table_release(&tally->groups);
    table_release(&tally->rows);
    table_release(&tally->frame_sums);
    table_release(&tally->touched);
}

static int64_t key_value(struct tally *tally, const struct slice *slice,
                         const struct chunk_sample *sample, enum key key) {
    const struct chunk_thread *thread = slice_thread(slice, sample->thread);
    struct catalog *catalog = &tally->catalog;
    switch (key) {
    case KEY_TIME:
        return slice->chunk->stream.untimed
                   ? TALLY_UNTIMED
                   : (int64_t)(sample->time_ns - sample->time_ns % tally->quantum_ns);
    case KEY_HOST:
        return catalog_add_text(catalog, slice->host);
    case KEY_EVENT:
        return catalog_add_text(catalog, slice->chunk->stream.name);
    case KEY_UNIT:
        return catalog_add_string(catalog, slice, thread->unit);
    case KEY_CONTAINER:
        return catalog_add_string(catalog, slice, thread->container);
    case KEY_PROCESS:
        return catalog_add_string(catalog, slice, thread_process(thread));
    case KEY_COMM:
        return catalog_add_string(catalog, slice, thread->comm);
    case KEY_PID:
        return thread->pid;
    case KEY_TID:
        return thread->tid;
    default:
        return sample->cpu;
    }
}

// Numbers the slice's groups in SEEN, and writes each sample's.
static void find_groups(struct tally *tally, const struct slice *slice, struct table *seen,
                        uint32_t *groups) {
    // A thread's next sample is in the same group unless its CPU or its quantum differs.
    struct last {
        uint64_t quantum;
        uint32_t cpu;
        uint32_t group_plus_one;
    };
    CLEANUP(freep)
    struct last *lasts = NEW_ARRAY(struct last, chunk_count(slice->chunk, CHUNK_THREADS));
    bool by_time = keys_have(&tally->keys, KEY_TIME), by_cpu = keys_have(&tally->keys, KEY_CPU);
    EACH_SAMPLE (sample, slice) {
        struct last *last = &lasts[sample->thread];
        struct last now = {by_time ? sample->time_ns / tally->quantum_ns : 0,
                           by_cpu ? sample->cpu : 0};
        if (!last->group_plus_one || last->quantum != now.quantum || last->cpu != now.cpu) {
            struct tally_group group = {0};
            for (uint32_t i = 0; i < tally->keys.count; i++)
                if (tally->keys.keys[i] < KEY_MODULE)
                    group.values[tally->keys.keys[i]] =
                        key_value(tally, slice, sample, tally->keys.keys[i]);
            now.group_plus_one = must(table_intern(seen, &group)) + 1;
            *last = now;
        }
        *groups++ = last->group_plus_one - 1;
    }
}

static inline void add_total(struct tally *tally, uint32_t frame, uint64_t weight) {
    struct tally_sums *sums = &((struct tally_sums *)tally->frame_sums.rows)[frame];
    if (sums->total_samples++ == 0)
        must(table_append(&tally->touched, &frame));
    sums->total += weight;
}

static void flush_group(struct tally *tally, const struct tally_group *group) {
    uint32_t number = must(table_intern(&tally->groups, group));
    EACH_ROW (uint32_t, frame, &tally->touched) {
        struct tally_sums *sums = table_row(&tally->frame_sums, *frame);
        struct tally_row *row = table_upsert(&tally->rows, &(struct tally_row){number, *frame});
        row->sums.self_samples += sums->self_samples;
        row->sums.self += sums->self;
        row->sums.total_samples += sums->total_samples;
        row->sums.total += sums->total;
        *sums = (struct tally_sums){0};
    }
    table_clear(&tally->touched);
}

void tally_add(struct tally *tally, const struct slice *slice) {
    uint32_t count = chunk_count(slice->chunk, CHUNK_SAMPLES);
    CLEANUP(table_release) struct table seen = TABLE_OF(struct tally_group);
    CLEANUP(freep) uint32_t *groups = NEW_ARRAY(uint32_t, count);
    find_groups(tally, slice, &seen, groups);
    const uint32_t *order = paths_group(&tally->paths, groups, count, seen.count);
    bool by_frame = keys_have_frames(&tally->keys);
    if (by_frame)
        paths_build(&tally->paths, &tally->catalog, slice);
    table_reach(&tally->frame_sums, tally->catalog.frames.count);

    for (uint32_t i = 0; i < count; i++) {
        const struct chunk_sample *sample =
            paths_sample(&tally->paths, slice, order + i, count - i);
        uint64_t weight = slice_weight(slice, sample);
        uint32_t leaf = 0;
        if (by_frame && sample->stack != 0) {
            leaf = paths_leaf(&tally->paths, sample->stack);
            EACH_LINK (link, &tally->paths, sample->stack)
                add_total(tally, link->frame, weight);
        } else {
            add_total(tally, 0, weight);
        }
        struct tally_sums *sums = table_row(&tally->frame_sums, leaf);
        sums->self_samples++;
        sums->self += weight;
        tally->weight += weight;
        if (i + 1 == count || groups[order[i + 1]] != groups[order[i]])
            flush_group(tally, table_row(&seen, groups[order[i]]));
    }
    tally->samples += count;
}

void tally_scan(struct tally *tally, struct query *query, const struct filter *filter) {
    EACH_SLICE (slice, query, filter)
        tally_add(tally, slice);
}

struct row_order {
    const struct tally *tally;
    bool by_total;
};

static int compare_rows(const void *left, const void *right, void *context) {
    const struct row_order *order = context;
    const struct tally_row *a = left, *b = right;
    int by_time =
        COMPARE(tally_number(order->tally, a, KEY_TIME), tally_number(order->tally, b, KEY_TIME));
    int by_self = COMPARE(b->sums.self, a->sums.self);
    int by_total = COMPARE(b->sums.total, a->sums.total);
    if (by_time || by_self || by_total)
        return by_time ?: order->by_total ? by_total ?: by_self : by_self ?: by_total;
    return COMPARE(a->group, b->group) ?: COMPARE(a->frame, b->frame);
}

void tally_sort(struct tally *tally, bool by_total) {
    if (tally->rows.count > 0)
        qsort_r(tally->rows.rows, tally->rows.count, sizeof(struct tally_row), compare_rows,
                &(struct row_order){tally, by_total});
}

const char *tally_text(const struct tally *tally, const struct tally_row *row, enum key key,
                       struct buffer *out) {
    struct frame_view frame = catalog_frame(&tally->catalog, row->frame);
    buffer_clear(out);
    if (key == KEY_SYMBOL) {
        frame_put_label(out, frame);
    } else if (key == KEY_MODULE) {
        buffer_put_text(out, name_or_unknown(frame.module));
    } else if (key == KEY_SRCLINE && frame.line > 0) {
        buffer_printf(out, "%s:%u", frame.file, frame.line);
    } else if (key == KEY_SRCLINE) {
        buffer_put_text(out, UNKNOWN_NAME);
    } else if (key_is_number(key)) {
        buffer_printf(out, "%" PRId64, tally_number(tally, row, key));
    } else {
        const char *text = catalog_string(&tally->catalog, (uint32_t)tally_number(tally, row, key));
        buffer_put_text(out, key == KEY_COMM || key == KEY_PROCESS ? name_or_unknown(text) : text);
    }
    return buffer_text(out);
}

// Sums samples into rows by any set of keys. This is every table of `report`, `diff` and `browse`.
#pragma once

#include "client/view/query/paths.h"
#include "client/view/query/query.h"

enum key {
    KEY_TIME,
    KEY_HOST,
    KEY_EVENT,
    KEY_UNIT,
    KEY_CONTAINER,
    KEY_PROCESS,
    KEY_COMM,
    KEY_PID,
    KEY_TID,
    KEY_CPU,
    // The rest describe frames, so their rows have a total as well as a self.
    KEY_MODULE,
    KEY_SYMBOL,
    KEY_SRCLINE,
    KEY_COUNT,
};

#define TALLY_UNTIMED (-1)

struct key_list {
    enum key keys[KEY_COUNT];
    uint32_t count;
};

// A value for each key that describes a sample: a number, or a string of the catalog.
struct tally_group {
    int64_t values[KEY_MODULE];
};

struct tally_sums {
    uint64_t self_samples;
    uint64_t self;
    uint64_t total_samples;
    uint64_t total;
};

struct tally_row {
    uint32_t group;
    uint32_t frame;
    struct tally_sums sums;
};

struct tally {
    struct key_list keys;
    uint64_t quantum_ns;
    struct catalog catalog;
    struct table groups;
    struct table rows;
    uint64_t samples;
    uint64_t weight;
    struct paths paths;
    struct table frame_sums; // For each frame, within the group being summed.
    struct table touched;    // The frames whose sums are not zero.
};

const char *key_name(enum key key);
// Takes names separated by commas. -EINVAL for one that is no key.
int keys_parse(const char *text, struct key_list *list);
bool keys_have(const struct key_list *list, enum key key);
bool keys_have_frames(const struct key_list *list);

// With UNKNOWN_OFFSETS each address without a name is a symbol. Without, each module's are one.
struct tally tally_make(const struct key_list *keys, uint64_t quantum_ns, bool unknown_offsets);
void tally_release(struct tally *tally);
void tally_add(struct tally *tally, const struct slice *slice);
void tally_scan(struct tally *tally, struct query *query, const struct filter *filter);
// By time if that is a key, then the heaviest first. Nothing may be added afterwards.
void tally_sort(struct tally *tally, bool by_total);

static inline bool key_is_number(enum key key) {
    return key == KEY_TIME || key == KEY_PID || key == KEY_TID || key == KEY_CPU;
}

static inline int64_t tally_number(const struct tally *tally, const struct tally_row *row,
                                   enum key key) {
    return ((const struct tally_group *)table_row(&tally->groups, row->group))->values[key];
}

// A row's value for any key but time, in OUT, which it replaces.
const char *tally_text(const struct tally *tally, const struct tally_row *row, enum key key,
                       struct buffer *out);

// Losses, marks, clock steps, vital signs and budget overruns, each once however many files hold
// it.
#pragma once

#include "client/view/query/query.h"

#define LOSS_OF_SIDE_BAND "side-band"
#define LOSS_OF_WAITS "waits"

struct note {
    uint64_t monotonic_ns; // Equal in every file that holds the note, unlike its Unix time.
    uint32_t host;
    uint32_t kind;
    uint32_t cpu_plus_one;
    uint32_t key; // Strings of the list.
    uint32_t text;
    uint32_t twin; // Counts notes of one file that are equal in all of the above.
    struct span span;
    int64_t value;
};

struct notes {
    struct table rows; // In time order.
    struct strings strings;
};

#define NOTES_OF_EVENTS (1U << NOTE_LOSS | 1U << NOTE_MARK | 1U << NOTE_CLOCK)
#define NOTES_OF_VITALS (1U << NOTE_VITAL)
#define ALL_HOSTS UINT32_MAX

// The notes that the filter's time, hosts and CPUs touch. KINDS has a bit for each kind.
struct notes notes_read(struct query *query, const struct filter *filter, uint32_t kinds,
                        uint32_t host);
void notes_release(struct notes *notes);

static inline const char *notes_string(const struct notes *notes, uint32_t string) {
    return strings_get(&notes->strings, string);
}

// The sum of the losses of sampled events, or with a KEY, of that key's.
uint64_t notes_lost(const struct notes *notes, const char *key);
// Whether it is a loss of CPU or event samples.
bool note_is_lost_samples(const struct notes *notes, const struct note *note);
// One line for people, without its time, in OUT, which it replaces.
const char *note_describe(const struct notes *notes, const struct note *note, struct buffer *out);
// Adds the arrays "losses", "marks" and "clock_steps" to OBJECT.
void notes_to_json(const struct notes *notes, const struct archive *archive, json_object **object);

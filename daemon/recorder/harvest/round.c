#include "daemon/recorder/harvest/round.h"

#include "daemon/recorder/harvest/feed_set.h"

struct round *round_new(struct arena *arena, const struct source_list *sources) {
    struct round *round = malloc(sizeof *round);
    if (round)
        *round = (struct round){.arena = arena,
                                .sources = sources,
                                .next_due_ns = UINT64_MAX,
                                .samples = TABLE_OF(struct queued_sample),
                                .losses = TABLE_OF(struct queued_loss),
                                .full_blocks = TABLE_OF(int)};
    return round;
}

static size_t quota_bytes_of(const struct queued_sample *sample) {
    return sizeof *sample + queued_arena_bytes(sample);
}

void round_drop_last(struct round *round) {
    const struct queued_sample *sample = &round_samples(round)[--round->samples.count];
    round->feeds->feeds[sample->feed]->queued_bytes -= quota_bytes_of(sample);
}

void round_free(struct round *round) {
    if (!round)
        return;
    while (round->samples.count > 0)
        round_drop_last(round);
    arena_give_back_all(round->arena, &round->full_blocks);
    table_release(&round->samples);
    table_release(&round->losses);
    for (size_t i = 0; i < round->sources->count; i++)
        if (round->parts[i])
            round->sources->sources[i]->type->free_part(round->parts[i]);
    free(round);
}

struct queued_sample *round_add(struct round *round, struct arena_writer *writer, struct feed *feed,
                                const struct record_sample *record) {
    size_t queued_bytes = feed->queued_bytes;
    if (queued_bytes > feed->quota_bytes)
        return NULL;
    // Stacks go first: without them, the last quarter of the quota holds many times more samples.
    bool drops_stack = record->stack_bytes > 0 && queued_bytes > feed->quota_bytes / 4 * 3;
    struct record_sample kept = *record;
    if (drops_stack)
        kept.stack_bytes = 0;
    struct queued_sample sample;
    if (queued_sample_copy(writer, &round->full_blocks, &kept, feed->layout.register_count,
                           &sample) < 0)
        return NULL;
    sample.feed = feed->number;
    sample.has_dropped_stack = drops_stack;
    int row = table_append(&round->samples, &sample);
    if (row < 0)
        return NULL;
    feed->queued_bytes += quota_bytes_of(&sample);
    return &round_samples(round)[row];
}

static int compare_samples(const void *left, const void *right) {
    const struct queued_sample *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return COMPARE(a->time_ns, b->time_ns);
    if (a->cpu != b->cpu)
        return COMPARE(a->cpu, b->cpu);
    return COMPARE(b->depth, a->depth);
}

void round_sort(struct round *round) {
    if (round->samples.count > 0)
        qsort(round->samples.rows, round->samples.count, sizeof(struct queued_sample),
              compare_samples);
}

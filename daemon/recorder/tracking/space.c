#include "daemon/recorder/tracking/space.h"

// A process that keeps mapping and is never sampled starts afresh when it is.
#define MAX_UNSENT_BYTES (64 * KIB)

struct space *space_new(struct processes *table) {
    struct space *space = malloc(sizeof *space);
    if (space)
        *space = (struct space){.id = ++table->serials,
                                .ranges.count_owner = files_count_owner,
                                .references = 1,
                                .table = table};
    return space;
}

// A range that memory does not suffice for stays unknown.
static void copy_range(void *copy, const struct range *range) {
    (void)ranges_insert(&((struct space *)copy)->ranges, *range);
}

struct space *space_copy(const struct space *space) {
    struct space *copy = space_new(space->table);
    if (copy)
        ranges_visit(&space->ranges, copy_range, copy);
    return copy;
}

static bool is_sent(const struct space *space) {
    return space->resolver_generation == space->table->resolver_generation;
}

static void forget_sent(struct space *space) {
    struct buffer *commands = &space->table->dropped_spaces;
    if (is_sent(space)) {
        buffer_put_varint(commands, COMMAND_DROP_SPACE);
        buffer_put_varint(commands, space->id);
    }
    space->id = ++space->table->serials;
    space->resolver_generation = 0;
    buffer_release(&space->unsent);
}

void space_unref(struct space *space) {
    if (!space || --space->references > 0)
        return;
    forget_sent(space);
    ranges_release(&space->ranges);
    free(space);
}

static void put_range(struct buffer *commands, const struct space *space,
                      const struct range *range) {
    const struct file *file = file_of_owner(range->owner);
    const uint64_t words[] = {COMMAND_MAP, space->id,     range->start,
                              range->end,  range->offset, file ? file->id : range->owner};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        buffer_put_varint(commands, words[i]);
}

int space_map(struct space *space, struct range range) {
    int r = ranges_insert(&space->ranges, range);
    if (is_sent(space))
        put_range(&space->unsent, space, &range);
    if (r < 0 || space->unsent.failed || space->unsent.size > MAX_UNSENT_BYTES)
        forget_sent(space);
    return r;
}

static void put_unsent(void *space, const struct range *range) {
    put_range(&((struct space *)space)->unsent, space, range);
}

void space_put_commands(struct space *space, struct buffer *commands) {
    if (!is_sent(space)) {
        buffer_clear(&space->unsent);
        ranges_visit(&space->ranges, put_unsent, space);
        space->resolver_generation = space->table->resolver_generation;
    }
    if (space->unsent.size == 0 && !space->unsent.failed)
        return;
    buffer_put(commands, space->unsent.data, space->unsent.size);
    commands->failed |= space->unsent.failed;
    buffer_release(&space->unsent);
}

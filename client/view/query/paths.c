#include "client/view/query/paths.h"

struct paths paths_make(void) {
    return (struct paths){.links = TABLE_OF(struct path_link),
                          .firsts = TABLE_OF(uint32_t),
                          .on_path = TABLE_OF(uint32_t),
                          .order = TABLE_OF(uint32_t)};
}

void paths_release(struct paths *paths) {
    table_release(&paths->links);
    table_release(&paths->firsts);
    table_release(&paths->on_path);
    table_release(&paths->order);
}

void paths_build(struct paths *paths, struct catalog *catalog, const struct slice *slice) {
    const struct chunk_stack *stacks = chunk_stacks(slice->chunk);
    uint32_t count = chunk_count(slice->chunk, CHUNK_STACKS);
    const uint32_t *frame_plus_one = slice_memo(slice, CHUNK_FRAMES);
    for (uint32_t i = 0; i < chunk_count(slice->chunk, CHUNK_FRAMES); i++)
        if (frame_plus_one[i] == 0)
            catalog_add_frame(catalog, slice, i);
    table_reach(&paths->links, count);
    table_reach(&paths->firsts, count);
    table_reach(&paths->on_path, catalog->frames.count);
    struct path_link *links = paths->links.rows;
    uint32_t *firsts = paths->firsts.rows, *on_path = paths->on_path.rows;

    // `on_path` counts the frames of stack `at`. Stacks are stored depth first, so moving on to the
    // next row's parent takes few steps. Any other order is only slower.
    uint32_t at = 0;
    for (uint32_t row = 1; row <= count; row++) {
        uint32_t parent = row < count ? stacks[row].parent : 0;
        for (uint32_t to = parent; at != to;) {
            if (at > to) {
                on_path[links[at].frame]--;
                at = stacks[at].parent;
            } else {
                on_path[links[to].frame]++;
                to = stacks[to].parent;
            }
        }
        if (row == count)
            break;
        uint32_t frame = frame_plus_one[stacks[row].frame] - 1;
        links[row] = (struct path_link){frame, firsts[parent]};
        firsts[row] = on_path[frame]++ > 0 ? firsts[parent] : row;
        at = row;
    }
}

const uint32_t *paths_group(struct paths *paths, const uint32_t *groups, uint32_t count,
                            uint32_t group_count) {
    CLEANUP(freep) uint32_t *starts = NEW_ARRAY(uint32_t, group_count + 1);
    table_reach(&paths->order, count);
    uint32_t *order = paths->order.rows;
    for (uint32_t i = 0; i < count; i++)
        starts[groups[i] + 1]++;
    for (uint32_t group = 1; group < group_count; group++)
        starts[group] += starts[group - 1];
    for (uint32_t i = 0; i < count; i++)
        order[starts[groups[i]]++] = i;
    return order;
}

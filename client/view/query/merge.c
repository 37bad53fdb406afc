#include "client/view/query/merge.h"

#include "client/view/progress.h"

// A merge holds one chunk of each host at once, and a decoded chunk takes about ten times its raw
// size. This keeps their sum near 300 MiB.
#define MAX_OPEN_RAW_BYTES (32 * MIB)

// One stream. Its chunk is loaded only when its turn comes.
struct lane {
    int64_t time_ns;
    uint32_t next_piece;
    uint32_t end_piece;
    uint32_t sample;
    struct slice *slice;
};

static bool is_before(const struct lane *a, const struct lane *b) {
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->end_piece < b->end_piece;
}

static void sift_down(struct table *heap, uint32_t at) {
    struct lane *lanes = heap->rows;
    for (uint32_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && is_before(&lanes[child + 1], &lanes[child]);
        if (!is_before(&lanes[child], &lanes[at]))
            return;
        struct lane lower = lanes[at];
        lanes[at] = lanes[child];
        lanes[child] = lower;
    }
}

static void unload(struct lane *lane) {
    if (lane->slice)
        slice_release(lane->slice);
    free(TAKE(lane->slice));
}

// Moves to the lane's next wanted piece. False if there is none.
static bool seek_piece(const struct merge *merge, struct lane *lane) {
    for (; lane->next_piece < lane->end_piece; lane->next_piece++) {
        const struct piece *piece = archive_piece(&merge->query->archive, lane->next_piece);
        lane->time_ns = piece->block.start_ns;
        if (query_wants(merge->query, merge->filter, piece))
            return true;
    }
    return false;
}

// Makes lanes of the remaining streams, or of the next host's.
static void add_lanes(struct merge *merge) {
    const struct archive *archive = &merge->query->archive;
    uint32_t host = archive_piece(archive, merge->next_piece)->host;
    while (merge->next_piece < archive->pieces.count) {
        const struct piece *first = archive_piece(archive, merge->next_piece);
        if (merge->by_host && first->host != host)
            break;
        struct lane lane = {.next_piece = merge->next_piece};
        while (merge->next_piece < archive->pieces.count &&
               archive_piece(archive, merge->next_piece)->host == first->host &&
               archive_piece(archive, merge->next_piece)->block.stream_id == first->block.stream_id)
            merge->next_piece++;
        lane.end_piece = merge->next_piece;
        if (seek_piece(merge, &lane))
            must(table_append(&merge->heap, &lane));
    }
    for (uint32_t i = merge->heap.count / 2; i-- > 0;)
        sift_down(&merge->heap, i);
}

struct merge merge_start(struct query *query, const struct filter *filter) {
    const struct archive *archive = &query->archive;
    uint64_t open_bytes = 0;
    EACH_ROW (struct host, host, &archive->hosts) {
        uint32_t largest = 0;
        for (uint32_t i = 0; i < host->piece_count; i++) {
            const struct piece *piece = archive_piece(archive, host->first_piece + i);
            if (query_wants(query, filter, piece))
                largest = MAX(largest, piece->block.raw_bytes);
        }
        open_bytes += largest;
    }
    bool by_host = open_bytes > MAX_OPEN_RAW_BYTES;
    if (by_host)
        complain("too many hosts to interleave, so samples are in time order host by host");
    return (struct merge){
        .query = query, .filter = filter, .heap = TABLE_OF(struct lane), .by_host = by_host};
}

// Gives the first lane its next sample or piece, and its place in the heap.
static void advance(struct merge *merge) {
    struct lane *lane = merge->heap.rows;
    struct archive *archive = &merge->query->archive;
    if (lane->slice) {
        lane->sample++;
    } else {
        progress_show("Reading", merge->pieces_read++, archive->pieces.count);
        lane->slice = NEW_ARRAY(struct slice, 1);
        *lane->slice = slice_make();
        lane->sample = 0;
        struct piece *piece = archive_piece(archive, lane->next_piece++);
        if (!archive_read(archive, piece, lane->slice->chunk) ||
            !query_prepare(merge->query, merge->filter, piece, lane->slice))
            unload(lane);
    }
    if (lane->slice && lane->sample < chunk_count(lane->slice->chunk, CHUNK_SAMPLES)) {
        lane->time_ns = (int64_t)chunk_samples(lane->slice->chunk)[lane->sample].time_ns;
    } else {
        unload(lane);
        if (!seek_piece(merge, lane))
            *lane = lane[--merge->heap.count];
    }
    sift_down(&merge->heap, 0);
}

const struct chunk_sample *merge_next(struct merge *merge) {
    if (merge->started && merge->heap.count > 0)
        advance(merge);
    merge->started = true;
    for (;;) {
        const struct lane *lane = merge->heap.rows;
        if (merge->heap.count > 0 && lane->slice) {
            merge->slice = lane->slice;
            return &chunk_samples(lane->slice->chunk)[lane->sample];
        }
        if (merge->heap.count > 0) {
            advance(merge);
        } else if (merge->next_piece < merge->query->archive.pieces.count) {
            add_lanes(merge);
        } else {
            progress_clear();
            return NULL;
        }
    }
}

void merge_release(struct merge *merge) {
    EACH_ROW (struct lane, lane, &merge->heap)
        unload(lane);
    table_release(&merge->heap);
}

#include "client/view/query/repeats.h"

// Two records of one wait give starts that differ by no more than this.
#define TOLERANCE_NS ((int64_t)NS_PER_MS)

struct record {
    struct span span;
    struct repeat place;
    uint32_t tid;
    bool ongoing;
};

static int compare_records(const void *left, const void *right) {
    const struct record *a = left, *b = right;
    return COMPARE(a->tid, b->tid) ?: COMPARE(a->span.start_ns, b->span.start_ns);
}

static void collect(struct archive *archive, const struct host *host, struct table *records) {
    CLEANUP(chunk_freep) struct chunk *chunk = must_have(chunk_new());
    for (uint32_t row = host->first_piece; row < host->first_piece + host->piece_count; row++) {
        struct piece *piece = archive_piece(archive, row);
        if (piece->block.stream_kind != STREAM_WAITS || !archive_read(archive, piece, chunk))
            continue;
        for (uint32_t i = piece->skip; i < chunk_count(chunk, CHUNK_SAMPLES); i++) {
            struct chunk_sample wait = chunk_samples(chunk)[i];
            wait.time_ns = (uint64_t)chunk_unix_time(chunk, wait.time_ns);
            struct record record = {.span = wait_span(&wait),
                                    .place = {row, i},
                                    .tid = chunk_threads(chunk)[wait.thread].tid,
                                    .ongoing = wait.flags & WAIT_ONGOING};
            must(table_append(records, &record));
        }
    }
}

static void find_repeats(struct query *query, const struct host *host) {
    CLEANUP(table_release) struct table records = TABLE_OF(struct record);
    collect(&query->archive, host, &records);
    table_sort(&records, compare_records);
    const struct record *best = NULL;
    EACH_ROW (struct record, record, &records) {
        if (!best || best->tid != record->tid || !(best->ongoing || record->ongoing) ||
            record->span.start_ns - best->span.start_ns > TOLERANCE_NS) {
            best = record;
            continue;
        }
        bool is_later =
            best->ongoing && (!record->ongoing || record->span.end_ns > best->span.end_ns);
        must(table_intern(&query->repeats, is_later ? &best->place : &record->place));
        best = is_later ? record : best;
    }
}

bool repeats_has(struct query *query, const struct piece *piece, uint32_t sample) {
    struct host *host = archive_host(&query->archive, piece->host);
    if (!host->waits_compared)
        find_repeats(query, host);
    host->waits_compared = true;
    struct repeat key = {(uint32_t)(piece - archive_piece(&query->archive, 0)), sample};
    return table_find(&query->repeats, &key) >= 0;
}

// Hands out the slices of a query, while a second thread decodes the next chunk.
#include "client/view/progress.h"
#include "client/view/query/query.h"

// A smaller chunk is not worth a thread.
#define LEAST_BYTES_FOR_THREAD (16 * KIB)

struct scan scan_start(struct query *query, const struct filter *filter) {
    return (struct scan){.query = query,
                         .filter = filter,
                         .slice = slice_make(),
                         .end_piece = query->archive.pieces.count,
                         .ahead.chunk = must_have(chunk_new())};
}

struct scan scan_start_host(struct query *query, const struct filter *filter, uint32_t host) {
    const struct host *row = archive_host(&query->archive, host);
    struct scan scan = scan_start(query, filter);
    scan.next_piece = row->first_piece;
    scan.end_piece = row->first_piece + row->piece_count;
    return scan;
}

static void *decode_ahead(void *context) {
    struct scan *scan = context;
    scan->ahead.result =
        archive_decode(&scan->query->archive, scan->ahead.piece, scan->ahead.chunk);
    return NULL;
}

static void look_ahead(struct scan *scan, bool in_thread) {
    const struct archive *archive = &scan->query->archive;
    while (!scan->ahead.piece && scan->next_piece < scan->end_piece) {
        struct piece *piece = archive_piece(archive, scan->next_piece++);
        if (!query_wants(scan->query, scan->filter, piece) ||
            (scan->needs && !scan->needs(scan->context, piece)))
            continue;
        scan->ahead.piece = piece;
        scan->ahead.threaded = in_thread && piece->block.raw_bytes >= LEAST_BYTES_FOR_THREAD &&
                               pthread_create(&scan->ahead.thread, NULL, decode_ahead, scan) == 0;
    }
}

struct slice *scan_next(struct scan *scan) {
    struct query *query = scan->query;
    for (look_ahead(scan, false); scan->ahead.piece;) {
        progress_show("Reading", scan->next_piece, query->archive.pieces.count);
        if (scan->ahead.threaded)
            pthread_join(scan->ahead.thread, NULL);
        else
            decode_ahead(scan);
        struct piece *piece = TAKE(scan->ahead.piece);
        struct chunk *decoded = scan->ahead.chunk;
        scan->ahead.chunk = scan->slice.chunk;
        scan->slice.chunk = decoded;
        bool intact = archive_accept(&query->archive, piece, scan->ahead.result);
        look_ahead(scan, true);
        if (intact && query_prepare(query, scan->filter, piece, &scan->slice))
            return &scan->slice;
    }
    return NULL;
}

void scan_release(struct scan *scan) {
    if (scan->ahead.piece && scan->ahead.threaded)
        pthread_join(scan->ahead.thread, NULL);
    progress_clear();
    chunk_free(scan->ahead.chunk);
    slice_release(&scan->slice);
}

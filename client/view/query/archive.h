// The files given to a command, as one index of chunks. It holds no chunk's contents and no open
// regular file, so its size follows the number of chunks. A sample that several files hold is
// listed once.
#pragma once

#include "client/view/query/extents.h"
#include "client/view/query/file_list.h"

struct source {
    const char *path;
    int spool_fd;  // A copy of what came from a pipe, or -1.
    uint32_t host; // A row of archive.hosts.
    uint32_t cpus;
    struct span span; // Of all its events together. None need have been recorded throughout.
    struct extents extents;
    int64_t trigger_ns;
    int64_t pause_us;
    char *reason;
    char *waits_off;    // Why, or NULL.
    char *cpu_event;    // Where several clocks were sampled, the one that views use. Else NULL.
    char *damage;       // NULL if it is intact.
    bool is_incomplete; // Whole blocks may be missing from it.
    uint64_t bytes;
    uint32_t header_bytes;
    uint32_t first_notes; // Its chunks of notes are these rows of archive.notes.
    uint32_t note_count;
};

struct host {
    uint32_t cpus;
    uint64_t samples;     // Of CPU and event streams.
    uint32_t first_piece; // Its chunks start at this row of archive.pieces.
    uint32_t piece_count;
    bool waits_compared; // See query/repeats.h.
};

// A chunk, still on disk.
struct piece {
    struct block block; // Without data.
    uint64_t offset;
    uint32_t source;
    uint32_t host;
    uint32_t skip; // How many of its first samples another piece supplies.
    bool unreadable;
};

struct archive {
    struct table sources; // In the order given.
    struct table hosts;
    struct strings host_names; // Numbered as the hosts are.
    struct table pieces;       // Of samples: by host, then stream, then age.
    struct table notes;        // Pieces too: by source.
    struct span span;
    int64_t trigger_ns; // The latest.
    uint32_t kinds;     // A bit for each stream kind that has samples.
    uint32_t refused;   // Files that could not be read at all.
    bool quiet;         // Leave damage for the caller to report.
};

// Warns of each file that is damaged or unreadable. False if none can be read.
bool archive_open(struct archive *archive, char *const *paths, size_t count);
void archive_release(struct archive *archive);

// The steps of archive_open, for a caller that takes each file alone.
struct archive archive_make(void);
int archive_add(struct archive *archive, struct listed_file file, struct error *error);

// Changes nothing but CHUNK, so another thread may do it.
int archive_decode(const struct archive *archive, const struct piece *piece, struct chunk *chunk);
// Takes archive_decode's result. On failure it warns, once, and records the damage in the source.
bool archive_accept(struct archive *archive, struct piece *piece, int result);

static inline bool archive_read(struct archive *archive, struct piece *piece, struct chunk *chunk) {
    return archive_accept(archive, piece, archive_decode(archive, piece, chunk));
}

// The caller owns the result, which is NULL if the header is damaged.
json_object *archive_read_header(const struct source *source);

static inline struct source *archive_source(const struct archive *archive, uint32_t source) {
    return table_row(&archive->sources, source);
}

static inline struct host *archive_host(const struct archive *archive, uint32_t host) {
    return table_row(&archive->hosts, host);
}

static inline const char *archive_host_name(const struct archive *archive, uint32_t host) {
    return strings_get(&archive->host_names, host);
}

static inline struct piece *archive_piece(const struct archive *archive, uint32_t piece) {
    return table_row(&archive->pieces, piece);
}

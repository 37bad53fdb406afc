#include "client/view/query/archive.h"

#include "client/view/progress.h"
#include "core/base/io.h"
#include "core/files/regular.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MAX_SPOOL_BYTES (4096 * (uint64_t)MIB)

static char *copy_text(const char *text) {
    return must_have(strdup(text));
}

// A pipe can be read only once, and commands read chunks again.
static int spool(int from_fd) {
    CLEANUP(closep) int fd = memfd_create("snapshot", MFD_CLOEXEC);
    if (fd < 0)
        return last_error();
    uint8_t data[64 * KIB];
    for (uint64_t total = 0; total < MAX_SPOOL_BYTES;) {
        ssize_t size = read(from_fd, data, sizeof data);
        if (size <= 0)
            return size < 0 ? last_error() : take_fd(&fd);
        int r = io_write_all(fd, data, (size_t)size);
        if (r < 0)
            return r;
        // An endless device is no snapshot, and that shows in its first bytes.
        if (total == 0 && size >= BLOCK_ENVELOPE_BYTES &&
            block_find_next(data, (size_t)size) == (size_t)size && !memmem(data, 16, "PROFSNAP", 8))
            return take_fd(&fd);
        total += (uint64_t)size;
    }
    return -EFBIG;
}

// Only a pipe that the user named is waited for.
static int open_path(struct listed_file file) {
    if (file.is_from_folder)
        return regular_open(file.path);
    int fd = streq(file.path, "-") ? dup(STDIN_FILENO)
                                   : open(file.path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? last_error() : fd;
}

static int open_source(struct source *source, struct listed_file file) {
    bool is_stdin = streq(file.path, "-");
    CLEANUP(closep) int fd = open_path(file);
    if (fd < 0)
        return fd;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return last_error();
    if (is_stdin || !S_ISREG(status.st_mode)) {
        source->spool_fd = spool(fd);
        if (source->spool_fd < 0)
            return source->spool_fd;
        closep(&fd);
        fd = dup(source->spool_fd);
        if (fd < 0 || fstat(fd, &status) < 0)
            return last_error();
    }
    source->bytes = (uint64_t)status.st_size;
    return take_fd(&fd);
}

static char *choose_cpu_event(json_object *header) {
    json_object *events = json_get(header, "events", json_type_array);
    const char *first = NULL;
    for (size_t i = 0; i < json_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);
        if (!streq(json_get_text(event, "kind"), "cpu"))
            continue;
        if (first)
            return copy_text(first);
        first = json_get_text(event, "name");
    }
    return NULL;
}

static void take_header(struct archive *archive, struct source *source, json_object *header) {
    const char *name = json_get_text(header, "host");
    source->host = must(strings_intern(&archive->host_names, *name ? name : "unknown"));
    source->cpus = (uint32_t)MIN(MAX(json_get_int(header, "cpus"), 0), CHUNK_MAX_CPUS);
    struct host *host = table_reach(&archive->hosts, source->host);
    host->cpus = MAX(host->cpus, source->cpus);
    source->span.start_ns = time_clamp(json_get_int(header, "start_ns"));
    source->span.end_ns = MAX(time_clamp(json_get_int(header, "end_ns")), source->span.start_ns);
    source->trigger_ns = time_clamp(json_get_int(header, "trigger_ns"));
    source->pause_us = json_get_int(header, "pause_us");
    source->reason = copy_text(json_get_text(header, "reason"));
    source->cpu_event = choose_cpu_event(header);
    json_object *waits = json_get(header, "waits", json_type_object);
    if (waits && !json_get_bool(waits, "enabled"))
        source->waits_off = copy_text(json_get_text(waits, "why"));
}

static void take_chunks(struct archive *archive, struct source *source,
                        const struct snapshot *snapshot, const uint8_t *data) {
    source->first_notes = archive->notes.count;
    for (size_t i = 0; i < snapshot->chunk_count; i++) {
        struct piece piece = {.block = snapshot->chunks[i],
                              .offset = (uint64_t)(snapshot->chunks[i].data - data),
                              .source = archive->sources.count,
                              .host = source->host};
        struct block *block = &piece.block;
        block->data = NULL;
        block->start_ns = time_clamp(block->start_ns);
        block->end_ns = MAX(time_clamp(block->end_ns), block->start_ns);
        must(table_append(block->stream_kind == STREAM_NOTES ? &archive->notes : &archive->pieces,
                          &piece));
        // The span must hold every sample, also without a header or after a clock step.
        struct span span = {block->start_ns, block->end_ns};
        if (block->samples > 0 && block->stream_kind != STREAM_WAITS)
            source->span = source->span.end_ns > 0 ? span_join(source->span, span) : span;
    }
    if (source->span.end_ns == 0 && snapshot->chunk_count > 0)
        source->span.start_ns = source->span.end_ns = time_clamp(snapshot->chunks[0].end_ns);
    source->note_count = archive->notes.count - source->first_notes;
    source->trigger_ns = source->trigger_ns ?: source->span.end_ns;
}

static int index_source(struct archive *archive, struct source *source, struct listed_file file,
                        struct error *error) {
    CLEANUP(closep) int fd = open_source(source, file);
    if (fd < 0)
        return error_set(error, fd, "%s", strerror(-fd));
    void *data = source->bytes ? mmap(NULL, source->bytes, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        return error_set(error, last_error(), "%m");
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};
    int r = snapshot_open(data, source->bytes, &snapshot, error);
    if (r == 0) {
        struct block first;
        if (snapshot.header && block_parse(data, source->bytes, &first) == 0)
            source->header_bytes = (uint32_t)first.size;
        take_header(archive, source, snapshot.header);
        take_chunks(archive, source, &snapshot, data);
        source->extents = extents_read(&snapshot, data);
        source->is_incomplete = !snapshot.intact;
        if (!snapshot.intact) {
            snapshot_describe_damage(&snapshot, error);
            source->damage = copy_text(error->text);
        }
    }
    if (data)
        munmap(data, source->bytes);
    return r;
}

int archive_add(struct archive *archive, struct listed_file file, struct error *error) {
    struct source source = {.spool_fd = -1};
    int r = index_source(archive, &source, file, error);
    if (r < 0) {
        closep(&source.spool_fd);
        return r;
    }
    if (source.damage && !archive->quiet)
        complain("%s: %s. Reading the rest", file.path, source.damage);
    source.path = copy_text(file.path);
    archive->span = archive->sources.count ? span_join(archive->span, source.span) : source.span;
    archive->trigger_ns = MAX(archive->trigger_ns, source.trigger_ns);
    must(table_append(&archive->sources, &source));
    return 0;
}

// Of equal chunks the newest file's comes first, since that file knows the most late names.
static int compare_pieces(const void *left, const void *right, void *archive) {
    const struct piece *a = left, *b = right;
    return COMPARE(a->host, b->host)                                 ?:
           COMPARE(a->block.stream_id, b->block.stream_id)           ?:
           COMPARE(a->block.first_sample, b->block.first_sample)     ?:
           COMPARE(b->block.samples, a->block.samples)               ?:
           COMPARE(archive_source(archive, b->source)->span.end_ns,
                   archive_source(archive, a->source)->span.end_ns);
}

static void drop_shared_samples(struct archive *archive) {
    if (archive->pieces.count > 0)
        qsort_r(archive->pieces.rows, archive->pieces.count, sizeof(struct piece), compare_pieces,
                archive);
    uint32_t kept = 0;
    uint64_t next_sample = 0;
    EACH_ROW (struct piece, piece, &archive->pieces) {
        const struct block *block = &piece->block;
        const struct piece *last = kept > 0 ? archive_piece(archive, kept - 1) : NULL;
        if (last && last->host == piece->host && last->block.stream_id == block->stream_id &&
            next_sample > block->first_sample) {
            if (next_sample - block->first_sample >= block->samples)
                continue;
            piece->skip = (uint32_t)(next_sample - block->first_sample);
        }
        next_sample = block->first_sample + block->samples;
        struct host *host = archive_host(archive, piece->host);
        if (host->piece_count++ == 0)
            host->first_piece = kept;
        if (block->stream_kind == STREAM_CPU || block->stream_kind == STREAM_EVENT)
            host->samples += block->samples - piece->skip;
        if (block->samples > 0 && block->stream_kind <= STREAM_SWITCHES)
            archive->kinds |= 1U << block->stream_kind;
        *archive_piece(archive, kept++) = *piece;
    }
    archive->pieces.count = kept;
}

struct archive archive_make(void) {
    return (struct archive){.sources = TABLE_OF(struct source),
                            .hosts = TABLE_OF(struct host),
                            .pieces = TABLE_OF(struct piece),
                            .notes = TABLE_OF(struct piece)};
}

bool archive_open(struct archive *archive, char *const *paths, size_t count) {
    CLEANUP(file_list_release) struct table files = file_list_make(paths, count);
    *archive = archive_make();
    for (uint32_t i = 0; i < files.count; i++) {
        struct error error;
        progress_show("Opening", i, files.count);
        const struct listed_file *file = table_row(&files, i);
        if (archive_add(archive, *file, &error) < 0) {
            progress_clear();
            complain("%s: %s", file->path, error.text);
            archive->refused++;
        }
    }
    progress_clear();
    drop_shared_samples(archive);
    return archive->sources.count > 0;
}

void archive_release(struct archive *archive) {
    EACH_ROW (struct source, source, &archive->sources) {
        closep(&source->spool_fd);
        free((char *)source->path);
        free(source->reason);
        free(source->waits_off);
        free(source->cpu_event);
        free(source->damage);
        extents_release(&source->extents);
    }
    table_release(&archive->sources);
    table_release(&archive->hosts);
    table_release(&archive->pieces);
    table_release(&archive->notes);
    strings_release(&archive->host_names);
}

// BLOCK borrows from BYTES.
static int read_block(const struct source *source, uint64_t offset, size_t size,
                      struct buffer *bytes, struct block *block) {
    CLEANUP(closep)
    int fd = source->spool_fd >= 0 ? dup(source->spool_fd) : regular_open(source->path);
    if (fd < 0)
        return source->spool_fd >= 0 ? last_error() : fd;
    uint8_t *data = buffer_reserve(bytes, size);
    int r = data ? io_pread_all(fd, data, size, offset) : -ENOMEM;
    return r < 0 ? r : block_parse(data, size, block);
}

int archive_decode(const struct archive *archive, const struct piece *piece, struct chunk *chunk) {
    const struct source *source = archive_source(archive, piece->source);
    CLEANUP(buffer_release) struct buffer bytes = {0};
    struct block block = {0};
    int r = read_block(source, piece->offset, piece->block.size, &bytes, &block);
    if (r < 0)
        return r;
    return block.checksum == piece->block.checksum ? block_read_chunk(&block, chunk) : -ESTALE;
}

bool archive_accept(struct archive *archive, struct piece *piece, int result) {
    if (result == 0 || piece->unreadable)
        return result == 0;
    struct source *source = archive_source(archive, piece->source);
    if (result == -ENOMEM)
        die_for_memory();
    struct error error;
    error_format(&error, "damaged: the chunk at byte %" PRIu64 ", with %u samples, is missing: %s",
                 piece->offset, piece->block.samples,
                 result == -EBADMSG ? "its contents are invalid"
                                    : "the file changed while being read");
    progress_clear();
    if (!archive->quiet)
        complain("%s: %s", source->path, error.text);
    source->damage = source->damage ?: copy_text(error.text);
    piece->unreadable = true;
    return false;
}

json_object *archive_read_header(const struct source *source) {
    CLEANUP(buffer_release) struct buffer bytes = {0}, text = {0};
    struct block block;
    int r =
        read_block(source, 0, source->header_bytes, &bytes, &block) ?: block_inflate(&block, &text);
    json_object *header = r < 0 ? NULL : json_parse_object((const char *)text.data, text.size);
    if (r == -ENOMEM || (r == 0 && !header && errno == ENOMEM))
        die_for_memory();
    return header;
}

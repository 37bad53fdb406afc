// `profview verify`: decodes every chunk of each file, one file at a time.
#include "client/view/cli/output.h"
#include "client/view/commands/commands.h"
#include "client/view/progress.h"

static uint64_t decode_all(struct archive *archive, const struct table *pieces) {
    CLEANUP(chunk_freep) struct chunk *chunk = must_have(chunk_new());
    uint64_t samples = 0;
    EACH_ROW (struct piece, piece, pieces) {
        progress_show("Checking", (size_t)(piece - (struct piece *)pieces->rows), pieces->count);
        uint32_t kind = piece->block.stream_kind;
        if (archive_read(archive, piece, chunk) && (kind == STREAM_CPU || kind == STREAM_EVENT))
            samples += piece->block.samples;
    }
    progress_clear();
    return samples;
}

static bool verify_file(const struct options *options, struct listed_file file) {
    const char *path = file.path;
    CLEANUP(archive_release) struct archive archive = archive_make();
    struct error error;
    uint64_t samples = 0;
    const char *problem = error.text;
    archive.quiet = true;
    if (archive_add(&archive, file, &error) == 0) {
        samples = decode_all(&archive, &archive.notes) + decode_all(&archive, &archive.pieces);
        problem = archive_source(&archive, 0)->damage;
    }
    uint32_t chunks = archive.notes.count + archive.pieces.count;
    if (problem)
        complain("%s: %s", path, problem);
    if (options->json) {
        json_object *result = json_object_new_object();
        json_set_text(&result, "path", path);
        json_set_bool(&result, "intact", !problem);
        json_set_int(&result, "chunks", chunks);
        json_set_int(&result, "samples", (int64_t)samples);
        if (problem)
            json_set_text(&result, "problem", problem);
        print_json(result);
    } else if (!problem) {
        print("%s: intact, %" PRIu64 " sample%s in %u chunk%s\n", path, samples, plural(samples),
              chunks, plural(chunks));
    }
    fflush(stdout);
    return !problem;
}

int command_verify(const struct options *options) {
    CLEANUP(file_list_release)
    struct table files = file_list_make(options->files, options->file_count);
    bool intact = true;
    EACH_ROW (struct listed_file, file, &files)
        intact &= verify_file(options, *file);
    return intact ? EXIT_SUCCESS : EXIT_FAILURE;
}

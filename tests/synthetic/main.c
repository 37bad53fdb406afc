#include "tests/synthetic/synthetic.h"

#include "core/base/io.h"
#include "core/base/units.h"

#include <fcntl.h>
#include <getopt.h>

static const char usage[] =
    "Usage: synthesize [--samples N] [--cpus N] [--frequency HZ] [--seed N] [--host NAME] [--hog] "
    "FILE\n"
    "         A busy host, whose stacks are as varied as those of compilers and databases.\n"
    "       synthesize --script FILE < JSON\n"
    "         Exactly the records that the JSON lists: see tests/synthetic/script.c.\n";

void seal(struct chunk *chunk, struct buffer *blocks) {
    CLEANUP(chunk_freep) struct chunk *compact = chunk_new();
    check(compact ? chunk_compact(chunk, 0, compact) : -ENOMEM);
    check(block_put_chunk(blocks, compact));
    chunk->stream.first_sample += chunk_count(chunk, CHUNK_SAMPLES);
    chunk_clear(chunk);
}

static json_object *run_script(struct buffer *blocks) {
    CLEANUP(buffer_release) struct buffer text = {0};
    check(buffer_read_fd(&text, STDIN_FILENO, 1024 * MIB));
    CLEANUP(json_object_putp) json_object *script = json_parse_object((char *)text.data, text.size);
    check(script ? 0 : -EBADMSG);
    return script_generate(script, blocks);
}

int main(int argc, char **argv) {
    struct model model = {
        .samples = 16000, .cpus = 2, .frequency = 99, .seed = 1, .host = "synthetic"};
    uint64_t *const numbers[] = {&model.samples, &model.cpus, &model.frequency, &model.seed};
    static const struct option options[] = {{"samples", 1, NULL, 0},   {"cpus", 1, NULL, 1},
                                            {"frequency", 1, NULL, 2}, {"seed", 1, NULL, 3},
                                            {"host", 1, NULL, 'H'},    {"hog", 0, NULL, 'g'},
                                            {"script", 0, NULL, 's'},  {0}};
    bool scripted = false, valid = true;
    for (int code; (code = getopt_long(argc, argv, "", options, NULL)) >= 0;) {
        if (code < (int)ARRAY_SIZE(numbers))
            valid &= units_parse_count(optarg, numbers[code]) == 0;
        model.host = code == 'H' ? optarg : model.host;
        model.hog |= code == 'g';
        scripted |= code == 's';
        valid &= code != '?';
    }
    if (!valid || optind != argc - 1 || model.cpus - 1 >= CHUNK_MAX_CPUS ||
        model.frequency - 1 >= 100000) {
        fputs(usage, stderr);
        return 2;
    }
    CLEANUP(buffer_release) struct buffer head = {0}, blocks = {0};
    CLEANUP(json_object_putp)
    json_object *header = scripted ? run_script(&blocks) : model_generate(&model, &blocks);
    check(snapshot_put_header(&head, header, blocks.data, blocks.size));
    CLEANUP(closep) int fd = open(argv[optind], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    check(fd < 0 ? last_error() : io_write_all(fd, head.data, head.size));
    check(io_write_all(fd, blocks.data, blocks.size));
    return 0;
}

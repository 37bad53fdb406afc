// A checkpoint's files, whole and after a write that was cut off.
#include "core/base/io.h"
#include "core/format/snapshot.h"
#include "daemon/snapshots/folder/checkpoint_read.h"
#include "tests/unit/test.h"

#include <fcntl.h>

struct scene {
    char folder[32];
    int fd;
    struct checkpoint checkpoint;
};

static int make_scene(void **state) {
    struct scene *scene = *state = calloc(1, sizeof *scene);
    snprintf(scene->folder, sizeof scene->folder, "/tmp/profd-test-XXXXXX");
    scene->fd = open(mkdtemp(scene->folder) ?: "", O_RDONLY | O_DIRECTORY);
    checkpoint_init(&scene->checkpoint, scene->fd);
    return scene->fd < 0;
}

// Fails if a test has left anything but its checkpoint.
static int remove_scene(void **state) {
    CLEANUP(freep) struct scene *scene = *state;
    checkpoint_discard(&scene->checkpoint, scene->folder);
    checkpoint_release(&scene->checkpoint);
    close(scene->fd);
    return rmdir(scene->folder);
}

// A block for each letter. Equal letters give equal blocks.
static struct buffer make_history(const char *letters) {
    struct buffer history = {0};
    for (; *letters; letters++) {
        CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
        chunk->stream.id = (uint64_t)*letters;
        assert_int_equal(block_put_chunk(&history, chunk), 0);
    }
    return history;
}

static void write_history(struct scene *scene, const char *letters) {
    CLEANUP(buffer_release) struct buffer history = make_history(letters);
    CLEANUP(json_object_putp) json_object *header = json_object_new_object();
    json_set_text(&header, "host", letters);
    assert_int_equal(checkpoint_write(&scene->checkpoint, scene->folder, header, &history), 0);
}

static void expect_history(struct scene *scene, const char *header, const char *letters) {
    CLEANUP(checkpoint_remains_release) struct checkpoint_remains remains = {0};
    CLEANUP(buffer_release) struct buffer history = make_history(letters);
    assert_int_equal(checkpoint_read(&scene->checkpoint, &remains), 0);
    assert_string_equal(json_get_text(remains.header, "host"), header);
    assert_int_equal(remains.missing_blocks, strlen(header) - strlen(letters));
    assert_int_equal(remains.chunks.size, history.size);
    assert_memory_equal(remains.chunks.data, history.data, history.size);
}

static size_t count_blocks(const struct scene *scene, const char *segment) {
    CLEANUP(buffer_release) struct buffer bytes = {0};
    CLEANUP(snapshot_release) struct snapshot snapshot = {0};
    struct error error;
    if (buffer_read_file(&bytes, scene->checkpoint.fd, segment, MIB) == 0)
        assert_int_equal(snapshot_open(bytes.data, bytes.size, &snapshot, &error), 0);
    return snapshot.chunk_count;
}

static void put_segment(const struct scene *scene, const char *name, const void *data,
                        size_t size) {
    CLEANUP(closep) int fd = openat(scene->checkpoint.fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(io_write_all(fd, data, size), 0);
}

static void only_new_blocks_are_written_and_unused_segments_go(void **state) {
    struct scene *scene = *state;
    struct checkpoint other;
    write_history(scene, "ABx");
    write_history(scene, "ABy");
    write_history(scene, "BCz");
    expect_history(scene, "BCz", "BCz");
    assert_int_equal(count_blocks(scene, "1"), 3);
    assert_int_equal(count_blocks(scene, "2"), 0);
    assert_int_equal(count_blocks(scene, "3"), 2);
    assert_int_equal(checkpoint_claim(&other, scene->folder, scene->checkpoint.name), -EBUSY);
    assert_int_equal(unlinkat(scene->checkpoint.fd, "1", 0), 0);
    expect_history(scene, "BCz", "Cz");

    // As after a restart with the same history.
    checkpoint_release(&scene->checkpoint);
    checkpoint_init(&scene->checkpoint, scene->fd);
    write_history(scene, "Cw");
    expect_history(scene, "Cw", "Cw");
    assert_int_equal(count_blocks(scene, "3"), 0);
}

static void a_write_cut_off_anywhere_leaves_the_one_before(void **state) {
    CLEANUP(buffer_release) struct buffer before = {0}, torn = {0};
    struct scene *scene = *state;
    write_history(scene, "Ax");
    write_history(scene, "Ay");
    assert_int_equal(buffer_read_file(&before, scene->checkpoint.fd, "2", MIB), 0);
    write_history(scene, "ABz");
    assert_int_equal(buffer_read_file(&torn, scene->checkpoint.fd, "3", MIB), 0);
    put_segment(scene, "2", before.data, before.size);
    expect_history(scene, "ABz", "ABz");
    for (size_t size = torn.size; size-- > 0;) {
        CLEANUP(closep) int fd = openat(scene->checkpoint.fd, "3", O_WRONLY);
        assert_int_equal(ftruncate(fd, (off_t)size), 0);
        expect_history(scene, "Ay", "Ay");
    }
}

#define IN_SCENE(test) cmocka_unit_test_setup_teardown(test, make_scene, remove_scene)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SCENE(only_new_blocks_are_written_and_unused_segments_go),
        IN_SCENE(a_write_cut_off_anywhere_leaves_the_one_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "daemon/snapshots/folder/checkpoint.h"

#include "core/base/text.h"
#include "core/format/snapshot.h"
#include "daemon/snapshots/folder/folder.h"
#include "daemon/snapshots/folder/segment.h"

#include <fcntl.h>
#include <sys/file.h>

#define CHECKPOINT_PREFIX ".checkpoint-"

void checkpoint_init(struct checkpoint *checkpoint, int store_fd) {
    CLEANUP(buffer_release) struct buffer boot_id = {0};
    struct stat store = {0};
    *checkpoint = (struct checkpoint){.fd = -1, .places = PLACES};
    (void)fstat(store_fd, &store);
    // Without a boot's id, the time at least keeps two histories from being taken for one.
    if (buffer_read_file(&boot_id, AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB) < 0)
        buffer_printf(&boot_id, "%ju", (uintmax_t)clock_ns(CLOCK_REALTIME));
    snprintf(checkpoint->name, sizeof checkpoint->name, CHECKPOINT_PREFIX "%.36s-%ju",
             boot_id.failed ? "" : text_trim((char *)boot_id.data), (uintmax_t)store.st_ino);
}

void checkpoint_release(struct checkpoint *checkpoint) {
    closep(&checkpoint->fd);
    table_release(&checkpoint->places);
}

// Opens and locks checkpoint->name in FOLDER.
static int lock(struct checkpoint *checkpoint, const char *folder) {
    char path[PATH_MAX + sizeof checkpoint->name];
    snprintf(path, sizeof path, "%s/%s", folder, checkpoint->name);
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? -EBUSY : last_error();
    snprintf(checkpoint->folder, sizeof checkpoint->folder, "%s", folder);
    checkpoint->fd = take_fd(&fd);
    return 0;
}

int checkpoint_claim(struct checkpoint *checkpoint, const char *folder, const char *name) {
    *checkpoint = (struct checkpoint){.fd = -1, .places = PLACES};
    if (!after_prefix(name, CHECKPOINT_PREFIX) || strlen(name) >= sizeof checkpoint->name)
        return -EBUSY;
    memcpy(checkpoint->name, name, strlen(name));
    return lock(checkpoint, folder);
}

// Oldest first would leave a newer segment without its blocks, if the power fails in between.
static void remove_all_but(const struct checkpoint *checkpoint, const struct table *needed) {
    CLEANUP(table_release) struct table segments = TABLE_OF(uint64_t);
    (void)segment_list(checkpoint->fd, &segments);
    for (uint32_t i = segments.count; i-- > 0;) {
        const uint64_t *segment = table_row(&segments, i);
        if (!needed || table_find(needed, segment) < 0)
            unlinkat(checkpoint->fd, segment_name(*segment).text, 0);
    }
}

void checkpoint_discard(struct checkpoint *checkpoint, const char *folder) {
    if (checkpoint->fd < 0 && lock(checkpoint, folder) < 0)
        return;
    CLEANUP(closep) int folder_fd = open(checkpoint->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    remove_all_but(checkpoint, NULL);
    if (unlinkat(folder_fd, checkpoint->name, AT_REMOVEDIR) == 0)
        (void)fsync(folder_fd);
    checkpoint_release(checkpoint);
}

static bool is_in_place(const struct checkpoint *checkpoint, int folder_fd) {
    struct stat held, named;
    return fstat(checkpoint->fd, &held) == 0 &&
           fstatat(folder_fd, checkpoint->name, &named, 0) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static int prepare(struct checkpoint *checkpoint, const char *folder) {
    CLEANUP(table_release) struct table segments = TABLE_OF(uint64_t);
    CLEANUP(closep) int folder_fd = folder_open(folder);
    if (folder_fd < 0)
        return folder_fd;
    if (is_in_place(checkpoint, folder_fd))
        return 0;
    if (checkpoint->fd >= 0)
        checkpoint_discard(checkpoint, folder);
    if (mkdirat(folder_fd, checkpoint->name, 0700) < 0 && errno != EEXIST)
        return last_error();
    (void)fsync(folder_fd);
    int r = lock(checkpoint, folder);
    if (r < 0)
        return r;
    r = segment_list(checkpoint->fd, &segments);
    if (r < 0)
        checkpoint_release(checkpoint);
    else if (segments.count > 0)
        checkpoint->segment = *(uint64_t *)table_row(&segments, segments.count - 1);
    return r;
}

// The one being written.
struct segment {
    uint64_t number;
    json_object *order;   // The key of every block of the history.
    struct buffer blocks; // Those that no older segment has.
    struct table places;  // Which segment holds each block of the history.
    struct table needed;  // The numbers of those segments.
};

static void segment_release(struct segment *segment) {
    json_object_put(segment->order);
    buffer_release(&segment->blocks);
    table_release(&segment->places);
    table_release(&segment->needed);
}

static int plan(const struct checkpoint *checkpoint, const struct buffer *chunks,
                struct segment *segment) {
    struct block block;
    for (size_t offset = 0; offset < chunks->size; offset += block.size) {
        int r = block_parse(chunks->data + offset, chunks->size - offset, &block);
        if (r < 0)
            return r;
        uint64_t key = segment_block_key(&block);
        const struct place *old = segment_find_block(&checkpoint->places, key);
        struct place place = {.key = key, .at = old ? old->at : segment->number};
        if (!old)
            buffer_put(&segment->blocks, block.data, block.size);
        json_push(&segment->order, json_object_new_int64((int64_t)place.key));
        if (table_intern(&segment->places, &place) < 0 ||
            table_intern(&segment->needed, &place.at) < 0)
            return -ENOMEM;
    }
    if (table_intern(&segment->needed, &segment->number) < 0)
        return -ENOMEM;
    return buffer_status(&segment->blocks);
}

static int write_segment(int folder_fd, struct segment *segment, json_object *header) {
    CLEANUP(buffer_release) struct buffer head = {0};
    CLEANUP(json_object_putp) json_object *complete = json_object_get(header);
    const struct buffer *blocks = &segment->blocks;
    struct segment_name name = segment_name(segment->number);
    json_set(&complete, "order", TAKE(segment->order));
    if (!complete)
        return -ENOMEM;
    int r = snapshot_put_header(&head, complete, blocks->data, blocks->size);
    if (r < 0)
        return r;
    CLEANUP(closep)
    int fd = openat(folder_fd, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return last_error();
    r = folder_write_parts(fd, &head, blocks);
    if (r == 0 && (fsync(fd) < 0 || (fsync(folder_fd) < 0 && errno != EINVAL)))
        r = last_error();
    if (r < 0)
        unlinkat(folder_fd, name.text, 0);
    return r;
}

int checkpoint_write(struct checkpoint *checkpoint, const char *folder, json_object *header,
                     const struct buffer *chunks) {
    int r = prepare(checkpoint, folder);
    if (r < 0)
        return r;
    checkpoint->segment++;
    CLEANUP(segment_release)
    struct segment segment = {.number = checkpoint->segment,
                              .order = json_object_new_array(),
                              .places = PLACES,
                              .needed = TABLE_OF(uint64_t)};
    r = plan(checkpoint, chunks, &segment);
    if (r < 0)
        return r;
    r = write_segment(checkpoint->fd, &segment, header);
    if (r < 0)
        return r;
    remove_all_but(checkpoint, &segment.needed);
    table_release(&checkpoint->places);
    checkpoint->places = segment.places;
    segment.places = PLACES;
    return 0;
}

#include "daemon/snapshots/folder/origin.h"

#include "core/base/table.h"
#include "core/base/text.h"
#include "core/format/snapshot.h"
#include "daemon/base/lock.h"

#include <fcntl.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define APPLICATION_ID SD_ID128_MAKE(5c, 0e, 71, b9, 2a, d4, 4f, 36, 9b, 83, e7, 10, 6d, c2, 58, af)
// About 5 MiB. Past it, the memory starts afresh.
#define MAX_REMEMBERED 32768

struct remembered {
    uint64_t file; // A hash of its name, size and time.
    struct origin origin;
};

static pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table memory = {.row_bytes = sizeof(struct remembered),
                              .key_bytes = offsetof(struct remembered, origin)};

static sd_id128_t parse_id(const char *text) {
    sd_id128_t id;
    return sd_id128_from_string(text, &id) < 0 ? SD_ID128_NULL : id;
}

static sd_id128_t read_id(const char *path) {
    CLEANUP(buffer_release) struct buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, path, KIB) < 0)
        return SD_ID128_NULL;
    return parse_id(text_trim((char *)text.data));
}

// Virtual machines from one image often share their machine id. The firmware's tells them apart.
static sd_id128_t identify_machine(void) {
    sd_id128_t salt = APPLICATION_ID;
    sd_id128_t firmware = read_id("/sys/class/dmi/id/product_uuid");
    for (size_t i = 0; i < sizeof salt.bytes; i++)
        salt.bytes[i] ^= firmware.bytes[i];
    sd_id128_t id;
    return sd_id128_get_machine_app_specific(salt, &id) < 0 ? SD_ID128_NULL : id;
}

struct origin origin_here(void) {
    struct origin origin = {.machine = identify_machine(),
                            .boot = read_id("/proc/sys/kernel/random/boot_id")};
    struct naming naming = naming_make(NULL, 0, false);
    memcpy(origin.host, naming.host, sizeof origin.host);
    return origin;
}

int origin_put(const struct origin *origin, json_object *header) {
    json_object *saved_by = json_object_new_object();
    json_set_text(&saved_by, "host", origin->host);
    if (!sd_id128_is_null(origin->machine))
        json_set_text(&saved_by, "machine", SD_ID128_TO_STRING(origin->machine));
    CLEANUP(json_object_putp) json_object *complete = json_object_get(header);
    json_set(&complete, "saved_by", saved_by);
    return complete ? 0 : -ENOMEM;
}

static struct origin origin_of_header(json_object *header) {
    json_object *saved_by = json_get(header, "saved_by", json_type_object);
    struct origin origin = {.machine = parse_id(json_get_text(saved_by, "machine")),
                            .boot = parse_id(json_get_text(header, "boot_id"))};
    struct naming naming =
        naming_make(json_get_text(saved_by ? saved_by : header, "host"), 0, false);
    memcpy(origin.host, naming.host, sizeof origin.host);
    return origin;
}

json_object *origin_read_header(int folder_fd, const char *name) {
    CLEANUP(closep)
    int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    CLEANUP(buffer_release) struct buffer start = {0}, text = {0};
    struct block block;
    int r = -ENODATA;
    for (size_t size = 4 * KIB; r == -ENODATA && size <= 2 * SNAPSHOT_MAX_HEADER_BYTES; size *= 4) {
        ssize_t count = buffer_reserve(&start, size) ? pread(fd, start.data, size, 0) : -1;
        if (count < 0)
            return NULL;
        r = block_parse(start.data, (size_t)count, &block);
        if (count < (ssize_t)size)
            break;
    }
    if (r < 0 || block.type != BLOCK_HEADER || block_inflate(&block, &text) < 0)
        return NULL;
    return json_parse_object((const char *)text.data, text.size);
}

static bool recall(struct remembered *entry) {
    LOCKED(&memory_lock);
    int row = table_find(&memory, &entry->file);
    if (row >= 0)
        *entry = *(struct remembered *)table_row(&memory, (uint32_t)row);
    return row >= 0;
}

static void remember(const struct remembered *entry) {
    LOCKED(&memory_lock);
    if (memory.count == MAX_REMEMBERED)
        table_clear(&memory);
    (void)table_intern(&memory, entry);
}

struct origin origin_read(int folder_fd, const char *name, uint64_t size_bytes,
                          uint64_t modified_ns) {
    struct remembered entry = {
        .file = XXH3_64bits_withSeed(name, strlen(name), size_bytes ^ modified_ns)};
    if (recall(&entry))
        return entry.origin;
    CLEANUP(json_object_putp) json_object *header = origin_read_header(folder_fd, name);
    entry.origin = origin_of_header(header);
    // Without a header, the reading may have failed only this time.
    if (header)
        remember(&entry);
    return entry.origin;
}

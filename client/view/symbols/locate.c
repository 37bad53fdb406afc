#include "client/view/symbols/locate.h"

#include "client/view/progress.h"
#include "core/files/regular.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fts.h>
#include <sys/stat.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

// The library brings in curl and TLS, which take longer to load than a small report does to run.
#define DEBUGINFOD(locator, function)                                                              \
    ((__typeof__(function) *)dlsym((locator)->debuginfod, #function))

struct locator locator_make(const struct name_list *folders) {
    for (uint32_t i = 0; i < folders->count; i++)
        if (access(folders->values[i], R_OK) < 0)
            die(EXIT_FAILURE, "--debug-dir %s: %m", folders->values[i]);
    return (struct locator){.folders = folders, .may_download = *(getenv("DEBUGINFOD_URLS") ?: "")};
}

void locator_release(struct locator *locator) {
    strings_release(&locator->index);
    if (locator->client)
        DEBUGINFOD(locator, debuginfod_end)(locator->client);
}

void found_file_release(struct found_file *file) {
    elf_file_release(&file->elf);
    closep(&file->fd);
}

static struct found_file open_elf(const char *path) {
    // A file of size 0 may be one of the kernel's, which reading can change.
    struct stat status;
    bool has_contents = stat(path, &status) == 0 && status.st_size > 0;
    struct found_file file = {.fd = has_contents ? regular_open(path) : -1};
    if (file.fd >= 0 && elf_file_open(&file.elf, file.fd) < 0)
        closep(&file.fd);
    return file;
}

static bool is_good_for(const struct elf_file *elf, enum use use) {
    GElf_Shdr header;
    if (use == USE_SYMBOLS)
        return elf_file_find(elf, NULL, SHT_SYMTAB, &header);
    return elf_file_find(elf, use == USE_DWARF ? ".debug_info" : ".text", SHT_PROGBITS, &header);
}

// Does nothing once FILE is open.
static void try_path(struct found_file *file, const char *path, const char *build_id,
                     enum use use) {
    if (file->fd >= 0)
        return;
    *file = open_elf(path);
    if (file->fd >= 0 &&
        !(streq(elf_file_build_id(&file->elf).hex, build_id) && is_good_for(&file->elf, use)))
        found_file_release(file);
}

static void try_layout(struct found_file *file, const char *folder, const char *build_id,
                       enum use use) {
    static const char *const suffixes[] = {".debug", ""};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        CLEANUP(buffer_release) struct buffer path = {0};
        buffer_printf(&path, "%s/.build-id/%.2s/%s%s", folder, build_id, build_id + 2, suffixes[i]);
        try_path(file, buffer_text(&path), build_id, use);
    }
}

static void index_folders(struct locator *locator) {
    char *roots[FILTER_MAX_VALUES + 1] = {0};
    memcpy(roots, locator->folders->values, locator->folders->count * sizeof *roots);
    FTS *walk = roots[0] ? fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL) : NULL;
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        // Its files are found by name.
        if (entry->fts_level == 1 && streq(entry->fts_name, ".build-id"))
            fts_set(walk, entry, FTS_SKIP);
        CLEANUP(found_file_release) struct found_file file = open_elf(entry->fts_path);
        if (file.fd < 0)
            continue;
        struct build_id id = elf_file_build_id(&file.elf);
        must(strings_append(&locator->index, id.hex, strlen(id.hex)));
        must(strings_append(&locator->index, entry->fts_path, entry->fts_pathlen));
    }
    if (walk)
        fts_close(walk);
    locator->indexed = true;
}

static bool connect_debuginfod(struct locator *locator) {
    if (locator->may_download && !locator->client) {
        locator->debuginfod = dlopen("libdebuginfod.so.1", RTLD_NOW);
        locator->client = locator->debuginfod ? DEBUGINFOD(locator, debuginfod_begin)() : NULL;
        locator->may_download = locator->client;
        if (!locator->client)
            complain("DEBUGINFOD_URLS is set, but libdebuginfod can't be loaded. Install "
                     "libdebuginfod1");
    }
    return locator->may_download;
}

static void try_download(struct locator *locator, struct found_file *file, const char *build_id,
                         enum use use) {
    if (file->fd >= 0 || !connect_debuginfod(locator))
        return;
    CLEANUP(freep) char *path = NULL;
    progress_show("Asking debuginfod", 0, 0);
    __auto_type find = use == USE_CODE ? DEBUGINFOD(locator, debuginfod_find_executable)
                                       : DEBUGINFOD(locator, debuginfod_find_debuginfo);
    CLEANUP(closep) int fd = find(locator->client, (const unsigned char *)build_id, 0, &path);
    if (fd >= 0) {
        try_path(file, path, build_id, use);
    } else if (fd != -ENOENT) {
        // A server that is down must not cost its timeout for each module.
        progress_clear();
        complain("debuginfod: %s. Going on without it", strerror(-fd));
        locator->may_download = false;
    }
}

struct found_file locator_find(struct locator *locator, const char *build_id, const char *path,
                               enum use use, bool download) {
    struct found_file file = {.fd = -1};
    size_t length = strlen(build_id);
    if (length < 4 || strspn(build_id, "0123456789abcdef") != length)
        return file;
    for (uint32_t i = 0; i < locator->folders->count; i++)
        try_layout(&file, locator->folders->values[i], build_id, use);
    try_layout(&file, SYSTEM_DEBUG_FOLDER, build_id, use);
    if (*path == '/')
        try_path(&file, path, build_id, use);
    if (file.fd < 0 && !locator->indexed)
        index_folders(locator);
    for (uint32_t i = 0; i < locator->index.count; i += 2)
        if (streq(strings_get(&locator->index, i), build_id))
            try_path(&file, strings_get(&locator->index, i + 1), build_id, use);
    if (download)
        try_download(locator, &file, build_id, use);
    return file;
}

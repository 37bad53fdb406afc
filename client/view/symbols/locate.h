// Finds a module's binary and debug file on this machine. A file is used only if its build id is
// the recorded one, whatever its name.
#pragma once

#include "client/view/query/filter.h"
#include "core/symbols/elf_file.h"

// What a file can be good for.
enum use {
    USE_SYMBOLS,
    USE_DWARF,
    USE_CODE,
};

struct found_file {
    int fd; // -1 if there is none.
    struct elf_file elf;
};

struct locator {
    const struct name_list *folders;
    bool indexed;
    struct strings index; // The ELF files in the folders: each one's build id, then its path.
    bool may_download;
    void *debuginfod;
    struct debuginfod_client *client;
};

// Exits if one of FOLDERS is missing.
struct locator locator_make(const struct name_list *folders);
void locator_release(struct locator *locator);

// Tries the given folders, the system's debug folder, the recorded PATH, and with DOWNLOAD the
// servers in DEBUGINFOD_URLS.
struct found_file locator_find(struct locator *locator, const char *build_id, const char *path,
                               enum use use, bool download);
void found_file_release(struct found_file *file);

// DWARF call frame information, read by libdw from a private copy of just those sections.
// libdw never sees the file, so it can't load gigabytes of other debug data or pin a mount.
#pragma once

#include "core/unwind/rule.h"

struct cfi;

struct cfi_section {
    const void *data;
    size_t size;
    uint64_t address;
};

// Both copy the sections. SEARCH_TABLE, the .eh_frame_hdr, may be empty. -ENOMEM or -EBADMSG.
int cfi_new_eh_frame(const struct arch *arch, struct cfi_section frames,
                     struct cfi_section search_table, struct cfi **cfi);
int cfi_new_debug_frame(const struct arch *arch, struct cfi_section frames, struct cfi **cfi);
void cfi_free(struct cfi *cfi);

size_t cfi_memory_bytes(const struct cfi *cfi);

// -ENOENT if no table covers the address, -EINVAL if its rule is of no use, or -ENOMEM.
int cfi_find_rule(struct cfi *cfi, uint64_t address, struct rulebook *book, struct rule *rule);

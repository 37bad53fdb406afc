// perf.data holds no names: perf reads them from the files that its mappings name. So each module
// gets a small ELF file with a symbol for each of its functions, at made-up addresses, and perf
// needs none of the recorded binaries.
#pragma once

#include "client/view/query/catalog.h"

#define PERF_MODULE_BYTES (UINT64_C(1) << 32)

uint64_t perf_module_address(const struct catalog *catalog, uint32_t module);
uint64_t perf_frame_address(const struct catalog *catalog, uint32_t frame);
// Appends the name of the module's file within the folder.
void perf_put_module_file(struct buffer *out, const struct catalog *catalog, uint32_t module);
// Creates FOLDER if need be, and writes every module's file. Exits on failure.
void perf_write_symbols(const struct catalog *catalog, const char *folder);

// What binaries and debug files on this machine add to a snapshot's frames.
#pragma once

#include "client/view/query/query.h"

struct debug_wishes {
    const struct name_list *folders; // Borrowed.
    bool lines;
    bool inline_calls;
    bool instructions;
};

struct debug_files;

struct debug_files *debug_files_new(struct debug_wishes wishes);
// Says which modules lacked the debug information that was wished for.
void debug_files_free(struct debug_files *files);

// It names the frames that have no name, fills in a slice's locations, and adds inlined calls to
// its stacks. It borrows FILES.
struct frame_namer debug_files_namer(struct debug_files *files);

// Appends the instruction at a frame's offset, as its bytes and, on x86 and Arm, in assembly. False
// if its binary is not here.
bool debug_files_put_instruction(struct debug_files *files, const struct slice *slice,
                                 uint32_t frame, struct buffer *out);

#pragma once

// Gives up every privilege for good. Afterwards the process can use memory and the descriptors that
// it has or is sent, and nothing else: it can't open, connect, signal or execute. 0 or -errno.
int sandbox_enter(void);

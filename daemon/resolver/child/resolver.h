// The resolver: the daemon's child, which alone parses strangers' files. It has no privilege, no
// file system and no network, and one thread.
#pragma once

// Enters the sandbox, and serves batches until the daemon hangs up.
_Noreturn void resolver_main(void);

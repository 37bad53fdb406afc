// What `profd HOOK_ARGUMENT PROGRAM PATH` does, in a child of the daemon: it sheds all that it has
// inherited, and becomes the OnSnapshot= program. So only the child touches the program's path.
#pragma once

#define HOOK_ARGUMENT "--internal-hook"

_Noreturn void hook_exec(char **arguments);

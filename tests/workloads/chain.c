// chain [COMM [MILLISECONDS]]: main, outer, inner, leaf. As a library, it starts at outer.
#include "spin.h"

#ifndef LEAF
#define LEAF leaf
#endif

void outer(long ms);

FRAME static void LEAF(long ms) {
    spin(ms);
}

FRAME static void inner(long ms) {
    LEAF(ms);
}

FRAME void outer(long ms) {
    inner(ms);
}

#ifndef LIBRARY
int main(int argc, char **argv) {
    if (argc > 1)
        name_thread(argv[1]);
    outer(argc > 2 ? strtol(argv[2], NULL, 10) : SPIN_MS);
    return 0;
}
#endif

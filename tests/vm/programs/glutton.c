// Computes for a moment, and then takes 64 MiB and waits to be killed.
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PIECE_BYTES ((size_t)1 << 20)

static void *volatile hoard;

__attribute__((noinline)) static void last_words(void) {
    while (clock() < CLOCKS_PER_SEC / 2)
        for (int i = 0; i < 1000000; i++)
            hoard = NULL;
}

int main(void) {
    last_words();
    for (int i = 0; i < 64 && (hoard = malloc(PIECE_BYTES)); i++)
        memset(hoard, 1, PIECE_BYTES);
    return pause();
}

// Computes for a moment, and then takes memory until it is killed.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PIECE_BYTES ((size_t)1 << 20)

static void *volatile hoard;

__attribute__((noinline)) static void last_words(void) {
    while (clock() < CLOCKS_PER_SEC / 2)
        for (int i = 0; i < 1000000; i++)
            hoard = NULL;
}

int main(void) {
    last_words();
    while ((hoard = malloc(PIECE_BYTES)))
        memset(hoard, 1, PIECE_BYTES);
    return 1;
}

// Takes memory until the kernel kills it.
#include <sys/mman.h>

int main(void) {
    for (;;)
        (void)mmap(0, 16 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                   -1, 0);
}

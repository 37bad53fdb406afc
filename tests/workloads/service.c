// service: serves until it is killed, with the secret that it reads first on its stack.
#include "spin.h"

FRAME static void handle_request(char *secret) {
    spin(10);
    __asm__ volatile("" : : "r"(secret) : "memory");
}

FRAME static void serve(void) {
    char secret[256];
    require(fgets(secret, sizeof secret, stdin) != NULL, "fgets");
    for (;;)
        handle_request(secret);
}

int main(void) {
    serve();
}

// The demo's service: ten seconds of light, steady work, with one CPU spike and one stall.
#include "spin.h"

#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t inventory = PTHREAD_MUTEX_INITIALIZER;

FRAME static void reserve_stock(void) {
    pthread_mutex_lock(&inventory);
    pthread_mutex_unlock(&inventory);
}

FRAME static void render_page(void) {
    spin(2);
}

FRAME static void *serve_checkouts(void *unused) {
    name_thread("checkout");
    for (;; usleep(12000)) {
        reserve_stock();
        render_page();
    }
    return unused;
}

FRAME static void compare_all_prices(void) {
    spin(900);
}

FRAME static void rebuild_catalog(void) {
    compare_all_prices();
}

FRAME static void count_stock(void) {
    pthread_mutex_lock(&inventory);
    usleep(700000);
    pthread_mutex_unlock(&inventory);
}

int main(void) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, serve_checkouts, NULL) == 0, "pthread_create");
    for (int tick = 0; tick < 170; tick++, usleep(50000)) {
        if (tick == 70)
            rebuild_catalog();
        if (tick == 130)
            count_stock();
    }
    return 0;
}

#include "client/view/progress.h"

#define PROGRESS_DELAY_NS (500 * NS_PER_MS)
#define PROGRESS_INTERVAL_NS (100 * NS_PER_MS)

static struct {
    bool enabled;
    bool shown;
    uint64_t due_ns;
} progress;

void progress_enable(void) {
    progress.enabled = true;
    progress.due_ns = clock_ns(CLOCK_MONOTONIC) + PROGRESS_DELAY_NS;
}

void progress_show(const char *what, size_t done, size_t total) {
    uint64_t now_ns = progress.enabled ? clock_ns(CLOCK_MONOTONIC) : 0;
    if (!progress.enabled || now_ns < progress.due_ns)
        return;
    progress.due_ns = now_ns + PROGRESS_INTERVAL_NS;
    progress.shown = true;
    fprintf(stderr, "\r\033[K%s %.0f%%\r", what, 100 * ratio(done, total));
}

void progress_clear(void) {
    if (progress.shown)
        fputs("\033[K", stderr);
    progress.shown = false;
}

void progress_disable(void) {
    progress_clear();
    progress.enabled = false;
}

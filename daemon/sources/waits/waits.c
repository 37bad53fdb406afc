#include "daemon/sources/waits/waits.h"

#include "daemon/base/log.h"

// A sample takes its full StackBytes= there, so these hold a burst of 15 to 60 on each CPU.
#define RING_BUDGET_BYTES (4 * MIB)
#define MIN_RING_BYTES (512 * KIB)
#define MAX_RING_BYTES (2 * MIB)
// Routine waits are left out all day long, and a note a second would be most of an idle history.
#define ROUTINE_NOTE_NS (10 * NS_PER_SEC)
#define MIN_WAKERS_REST_NS NS_PER_SEC
#define MAX_WAKERS_REST_NS (16 * NS_PER_SEC)

void waits_release(struct waits *waits) {
    int fd = atomic_exchange(&waits->wakers_fd, -1);
    closep(&fd);
    probe_free(TAKE(waits->probe));
    waits->source = NULL;
}

void waits_give_up(struct waits *waits, const struct error *why) {
    waits_release(waits);
    waits->why_off = *why;
    log_warning("waits are off: %s", why->text);
}

static void name_wakers(struct waits *waits, uint64_t time_ns) {
    int fd = probe_name_wakers(waits->probe);
    waits->wakers_fd = MAX(fd, -1);
    waits->wakers_changed_ns = time_ns;
}

struct source *waits_open(struct waits *waits, const struct recorder_config *config,
                          struct source_settings settings) {
    const struct event event = {"waits", STREAM_WAITS, PERF_TYPE_SOFTWARE,
                                .config = {PERF_COUNT_SW_BPF_OUTPUT}, .period = 1};
    struct error error;
    if (!config->waits) {
        error_format(&waits->why_off, "the configuration says Waits=no");
        return NULL;
    }
    settings.ring_bytes = MAX_RING_BYTES;
    while (settings.ring_bytes > MIN_RING_BYTES &&
           settings.ring_bytes * (size_t)settings.online_cpus > RING_BUDGET_BYTES)
        settings.ring_bytes /= 2;
    waits->threshold_ns = config->wait_threshold_ns;
    waits->counted_ns = now_ns();
    if (probe_new(waits->threshold_ns, settings.cpu_limit, &waits->probe, &error) < 0 ||
        source_new(&event, &settings, &waits->source, &error) < 0) {
        waits_give_up(waits, &error);
        return NULL;
    }
    name_wakers(waits, waits->counted_ns);
    return waits->source;
}

int waits_connect(struct waits *waits, int cpu, struct error *error) {
    int r = probe_connect(waits->probe, cpu, waits->source->cpus[cpu].ring.fd);
    return r < 0 ? error_set(error, r, "can't set up their ring: %s", strerror(-r)) : 0;
}

// A storm that comes straight back doubles the rest.
static void tend_wakers(struct waits *waits, uint64_t time_ns, struct opener *opener) {
    bool is_stormy = probe_take_storm(waits->probe);
    uint64_t since_ns = time_ns - waits->wakers_changed_ns;
    if (waits->wakers_fd >= 0 && is_stormy) {
        // Detaching waits for every CPU.
        opener_close(opener, atomic_exchange(&waits->wakers_fd, -1));
        waits->wakers_rest_ns =
            since_ns < MIN_WAKERS_REST_NS ? MIN(2 * waits->wakers_rest_ns, MAX_WAKERS_REST_NS) : 0;
        waits->wakers_rest_ns = MAX(waits->wakers_rest_ns, MIN_WAKERS_REST_NS);
        waits->wakers_changed_ns = time_ns;
    } else if (waits->wakers_fd < 0 && since_ns >= MAX(waits->wakers_rest_ns, MIN_WAKERS_REST_NS)) {
        name_wakers(waits, time_ns);
    }
}

static uint64_t omitted(const struct waits *waits, enum probe_omission cause) {
    return __atomic_load_n(&probe_state(waits->probe)->omitted[cause], __ATOMIC_RELAXED);
}

static void count_omitted(struct waits *waits, struct round *round, bool all) {
    static const char *const causes[] = {
        [OMITTED_ROUTINE] = "routine",
        [OMITTED_OVER_BUDGET] = "over the budget for waits",
        [OMITTED_FAILED] = "could not be sampled",
    };
    uint64_t since_ns = round->horizon_ns - waits->counted_ns;
    bool has_news = omitted(waits, OMITTED_OVER_BUDGET) != waits->counted[OMITTED_OVER_BUDGET];
    if (!all && since_ns < (has_news ? NS_PER_SEC : ROUTINE_NOTE_NS))
        return;
    for (enum probe_omission cause = 0; cause < OMITTED_CAUSES; cause++) {
        struct queued_loss loss = {waits->source,
                                   causes[cause],
                                   waits->counted_ns,
                                   round->horizon_ns,
                                   omitted(waits, cause) - waits->counted[cause],
                                   LOSS_ANY_CPU};
        if (loss.count > 0 && table_append(&round->losses, &loss) >= 0) {
            waits->counted[cause] += loss.count;
            waits->source->lost += loss.count;
        }
    }
    waits->counted_ns = round->horizon_ns;
}

void waits_tend(struct waits *waits, struct round *round, struct opener *opener, bool all) {
    if (!waits->probe)
        return;
    probe_adopt_threads(waits->probe);
    tend_wakers(waits, round->horizon_ns, opener);
    count_omitted(waits, round, all);
}

json_object *waits_describe(const struct waits *waits) {
    json_object *object = json_object_new_object();
    json_set_bool(&object, "enabled", waits->probe);
    if (waits->probe)
        json_set_int(&object, "threshold_ns", (int64_t)waits->threshold_ns);
    else
        json_set_text(&object, "why", waits->why_off.text);
    return object;
}

json_object *waits_describe_status(const struct waits *waits) {
    json_object *object = waits_describe(waits);
    if (waits->probe) {
        json_set_int(&object, "left_out", (int64_t)waits->source->lost);
        json_set_bool(&object, "naming_wakers", waits->wakers_fd >= 0);
    }
    return object;
}

#include "daemon/sources/waits/waits.h"

#include "daemon/base/log.h"
#include "daemon/recorder/harvest/feed_set.h"
#include "daemon/sources/waits/blocked_store.h"
#include "daemon/sources/waits/wait_sample.h"
#include "daemon/sources/waits/watch.h"

// A sample takes its full StackBytes= there, so these hold a burst of 15 to 60 on each CPU.
#define RING_BUDGET_BYTES (4 * MIB)
#define MIN_RING_BYTES (512 * KIB)
#define MAX_RING_BYTES (2 * MIB)
// Routine waits are left out all day long, and a note a second would be most of an idle history.
#define ROUTINE_NOTE_NS (10 * NS_PER_SEC)
#define MIN_WAKERS_REST_NS NS_PER_SEC
#define MAX_WAKERS_REST_NS (16 * NS_PER_SEC)

struct waits {
    struct source source;
    // Set once, before any other thread has a feed of waits, and used by them only while they do.
    struct probe *probe;
    struct watch watch;

    struct waits_status planned; // The main thread's, from add_feeds to apply.
    pthread_mutex_t lock;
    struct waits_status status; // Under that lock.

    // Harvest's.
    uint64_t counted[OMITTED_CAUSES]; // Of the probe's omissions, those that are in the history.
    uint64_t counted_ns;
    atomic_int wakers_fd; // -1 during a storm of wake-ups. Any thread may read it.
    uint64_t wakers_changed_ns;
    uint64_t wakers_rest_ns;

    uint32_t refusals[PROBE_REFUSAL_SLOTS]; // The pipeline's: those that it has counted.
};

static struct waits *of(struct source *source) {
    return CONTAINER_OF(source, struct waits, source);
}

static int open_waits(struct source *source, struct error *error UNUSED) {
    struct waits *waits = of(source);
    waits->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    waits->wakers_fd = -1;
    watch_init(&waits->watch, source->main_mailbox);
    return 0;
}

static void close_waits(struct source *source) {
    struct waits *waits = of(source);
    int fd = waits->wakers_fd;
    closep(&fd);
    probe_free(waits->probe);
    watch_release(&waits->watch);
}

static int add_feed(struct waits *waits, struct feed_set *feeds, struct error *error) {
    static const struct event event = {.name = "waits",
                                       .kind = STREAM_WAITS,
                                       .type = PERF_TYPE_SOFTWARE,
                                       .config = {PERF_COUNT_SW_BPF_OUTPUT},
                                       .period = 1};
    struct feed_settings settings = feeds->settings;
    settings.ring_bytes = MAX_RING_BYTES;
    while (settings.ring_bytes > MIN_RING_BYTES &&
           settings.ring_bytes * (size_t)settings.online_cpus > RING_BUDGET_BYTES)
        settings.ring_bytes /= 2;
    int r = 0;
    if (!waits->probe)
        r = probe_new(waits->source.tracking->proc_fd, settings.cpu_limit, &waits->probe, error);
    if (r == 0)
        r = probe_start(waits->probe, error);
    struct feed *feed = NULL;
    if (r == 0)
        r = feed_set_add(feeds, &waits->source, &event, &settings, &feed, error);
    if (r == 0)
        feed->wake_fd = probe_storm_fd(waits->probe);
    return r;
}

// Without waits, all else is still recorded.
static int add_feeds(struct source *source, const struct recorder_config *config,
                     struct feed_set *feeds, struct error *error UNUSED) {
    struct waits_status *planned = &of(source)->planned;
    *planned = (struct waits_status){.threshold_ns = config->wait_threshold_ns};
    if (!config->waits)
        error_format(&planned->why_off, "the configuration says Waits=no");
    else if (add_feed(of(source), feeds, &planned->why_off) < 0)
        log_warning("waits are off: %s", planned->why_off.text);
    else
        planned->is_on = true;
    return 0;
}

static void apply(struct source *source, const struct recorder_config *config UNUSED) {
    struct waits *waits = of(source);
    if (waits->planned.is_on)
        probe_set_threshold(waits->probe, waits->planned.threshold_ns);
    else if (waits->probe)
        probe_stop(waits->probe);
    LOCKED(&waits->lock);
    waits->status = waits->planned;
}

// If this fails, the probe counts that CPU's waits as not sampled.
static void connect_ring(struct source *source, struct feed *feed, int cpu) {
    (void)probe_connect(of(source)->probe, cpu, feed->cpus[cpu].ring.fd);
}

// Before the rings, so that a wait that ends meanwhile is in one of the two.
static void prepare_capture(struct source *source, struct round *round) {
    const struct feed *feed = feed_set_find(round->feeds, source);
    if (feed)
        round->parts[source->index] =
            blocked_threads_list(source->tracking, of(source)->probe, feed->event.stack_bytes);
}

// Detaching waits for every CPU.
static void stop_naming_wakers(struct waits *waits) {
    opener_close(waits->source.tracking->opener, atomic_exchange(&waits->wakers_fd, -1),
                 (struct resource){.kind = RESOURCE_NONE});
}

// A storm that comes straight back doubles the rest.
static void tend_wakers(struct waits *waits, uint64_t time_ns) {
    bool is_stormy = probe_take_storm(waits->probe);
    uint64_t since_ns = time_ns - waits->wakers_changed_ns;
    if (waits->wakers_fd >= 0 && is_stormy) {
        stop_naming_wakers(waits);
        uint64_t rest_ns = since_ns < MIN_WAKERS_REST_NS ? 2 * waits->wakers_rest_ns : 0;
        waits->wakers_rest_ns = MIN(rest_ns, MAX_WAKERS_REST_NS);
    } else if (waits->wakers_fd < 0 && since_ns >= waits->wakers_rest_ns) {
        int fd = probe_name_wakers(waits->probe);
        waits->wakers_fd = MAX(fd, -1);
    } else {
        return;
    }
    waits->wakers_rest_ns = MAX(waits->wakers_rest_ns, MIN_WAKERS_REST_NS);
    waits->wakers_changed_ns = time_ns;
}

static uint64_t uncounted(const struct waits *waits, enum probe_omission cause) {
    uint64_t omitted =
        __atomic_load_n(&probe_state(waits->probe)->omitted[cause], __ATOMIC_RELAXED);
    return omitted - waits->counted[cause];
}

static void count_omitted(struct waits *waits, struct feed *feed, struct round *round) {
    static const char *const causes[] = {
        [OMITTED_ROUTINE] = "routine",
        [OMITTED_OVER_BUDGET] = "over the budget for waits",
        [OMITTED_FAILED] = "could not be sampled",
    };
    waits->counted_ns = MIN(MAX(waits->counted_ns, feed->started_ns), round->horizon_ns);
    uint64_t patience_ns = uncounted(waits, OMITTED_OVER_BUDGET) > 0 ? NS_PER_SEC : ROUTINE_NOTE_NS;
    if (!round->wants_all_losses && round->horizon_ns - waits->counted_ns < patience_ns)
        return;
    for (enum probe_omission cause = 0; cause < OMITTED_CAUSES; cause++) {
        struct queued_loss loss = {.feed = feed,
                                   .cause = causes[cause],
                                   .start_ns = waits->counted_ns,
                                   .end_ns = round->horizon_ns,
                                   .count = uncounted(waits, cause),
                                   .cpu = LOSS_ANY_CPU};
        if (loss.count > 0 && table_append(&round->losses, &loss) >= 0) {
            waits->counted[cause] += loss.count;
            feed->lost += loss.count;
        }
    }
    waits->counted_ns = round->horizon_ns;
}

static void collect(struct source *source, struct round *round) {
    struct waits *waits = of(source);
    struct feed *feed = feed_set_find(round->feeds, source);
    if (!feed) {
        stop_naming_wakers(waits);
        waits->wakers_rest_ns = 0;
        return;
    }
    tend_wakers(waits, round->horizon_ns);
    count_omitted(waits, feed, round);
}

static void complete(struct source *source, const struct source_store *store,
                     const struct queued_sample *sample, struct sample_details *details) {
    struct probe_wait wait = wait_of_sample(store->batch->writers.arena, sample);
    *details = wait_details(store->batch, sample, wait);
    watch_ended(&of(source)->watch, store->replay, sample, wait);
}

static void count_refusals(struct waits *waits, struct replay *replay, uint64_t time_ns) {
    for (size_t i = 0; i < PROBE_REFUSAL_SLOTS; i++) {
        const struct probe_refusals slot = probe_state(waits->probe)->refusals[i];
        uint32_t count = slot.count - waits->refusals[i];
        if (count == 0)
            continue;
        waits->refusals[i] = slot.count;
        const struct thread *thread = replay_find_thread(replay, slot.pid, slot.tid, time_ns);
        struct tenant *tenant =
            thread ? thread->process->tenant : tenants_guess(replay->tracking->tenants, slot.pid);
        tenant_count_refusals(tenant, BUDGET_WAITS, slot.pid, count);
    }
}

static void store_round(struct source *source, const struct source_store *store,
                        const struct round *round) {
    struct waits *waits = of(source);
    if (!feed_set_find(round->feeds, source))
        return;
    probe_adopt_threads(waits->probe);
    count_refusals(waits, store->replay, round->horizon_ns);
    // A snapshot does not wait for a look.
    if (!round->capture)
        watch_blocked(&waits->watch, store->replay, waits->probe);
}

static void capture(struct source *source, const struct source_store *store,
                    const struct round *round, struct history *annex) {
    const struct feed *feed = feed_set_find(round->feeds, source);
    struct blocked_threads *threads = round->parts[source->index];
    if (!feed ||
        (threads && annex && blocked_store(threads, feed, round, store->batch, annex) == 0))
        return;
    struct history_note loss = {.kind = NOTE_LOSS,
                                .time_ns = round->drained_ns,
                                .key = feed->event.name,
                                .text = "blocked threads could not be listed"};
    (void)history_add_note(store->history, loss);
}

struct waits_status waits_read_status(struct source *source) {
    struct waits *waits = of(source);
    LOCKED(&waits->lock);
    struct waits_status status = waits->status;
    status.is_naming_wakers = waits->wakers_fd >= 0;
    return status;
}

json_object *waits_describe(const struct waits_status *status) {
    json_object *object = json_object_new_object();
    json_set_bool(&object, "enabled", status->is_on);
    if (status->is_on)
        json_set_int(&object, "threshold_ns", (int64_t)status->threshold_ns);
    else
        json_set_text(&object, "why", status->why_off.text);
    return object;
}

static void describe(struct source *source, json_object **header) {
    struct waits_status status = waits_read_status(source);
    json_set(header, "waits", waits_describe(&status));
}

static void free_part(void *part) {
    blocked_threads_free(part);
}

int waits_watch(struct source *source, const uint64_t *lengths_ns, size_t count,
                long_wait_handler *on_wait, void *context) {
    return watch_set(&of(source)->watch, lengths_ns, count, on_wait, context);
}

const struct source_type source_waits = {.size = sizeof(struct waits),
                                         .open = open_waits,
                                         .close = close_waits,
                                         .add_feeds = add_feeds,
                                         .apply = apply,
                                         .connect = connect_ring,
                                         .prepare_capture = prepare_capture,
                                         .collect = collect,
                                         .complete = complete,
                                         .store = store_round,
                                         .capture = capture,
                                         .describe = describe,
                                         .free_part = free_part};

// OOM=: a kill by the kernel, for the host or for a cgroup. The kernel's log wakes the sensor and
// names the victim. Its counter covers for a log that is closed to us or has overflowed.
#include "core/base/units.h"
#include "daemon/rules/oom_log.h"
#include "daemon/rules/sensor.h"

#include <fcntl.h>

#define POLL_INTERVAL_NS (5 * NS_PER_SEC)
// A flood of messages is read in batches.
#define REST_NS (250 * NS_PER_MS)
#define MAX_RECORDS_AT_ONCE 4096
#define MAX_RECORD_BYTES (8 * KIB)

// The main thread's.
struct oom {
    struct oom_log reader;
    sd_event_source *log; // Owns its descriptor.
    uint64_t kills;       // By the counter, or more if the log has told of more.
};

static uint64_t count_kills(void) {
    CLEANUP(buffer_release) struct buffer text = {0};
    return buffer_read_file(&text, AT_FDCWD, "/proc/vmstat", MIB) < 0
               ? 0
               : text_number_after((char *)text.data, "\noom_kill ");
}

static void report_kill(struct rule *rule, const struct oom_kill *kill) {
    rule_sense_for(rule, kill->is_of_host ? NULL : &kill->tenant, 0,
                   "%s ran out of memory, and the kernel killed %s (pid %u, %s)",
                   kill->is_of_host ? "the host" : "a cgroup", kill->name, kill->pid,
                   units_size(kill->size_bytes).text);
}

// The counter does not say whose kills they were, so they must not use up the host's limits.
static void check_counter(struct rule *rule) {
    struct oom *oom = rule->sensor;
    uint64_t kills = count_kills();
    if (kills <= oom->kills)
        return;
    uint64_t new_kills = kills - oom->kills;
    oom->kills = kills;
    struct tenant_id unknown = tenant_id_of("", TENANT_NO_UID);
    rule_sense_for(rule, &unknown, 0, "memory ran out, and the kernel killed %ju process%s",
                   (uintmax_t)new_kills, new_kills > 1 ? "es" : "");
}

static int on_log(sd_event_source *source, int fd, uint32_t events UNUSED, void *context) {
    struct rule *rule = context;
    struct oom *oom = rule->sensor;
    char record[MAX_RECORD_BYTES + 1];
    bool has_gap = false;
    for (int i = 0; i < MAX_RECORDS_AT_ONCE; i++) {
        ssize_t count = read(fd, record, MAX_RECORD_BYTES);
        if (count < 0 && errno == EPIPE) {
            has_gap = true;
            continue;
        }
        if (count <= 0)
            break;
        record[count] = 0;
        struct oom_kill kill;
        if (oom_log_read(&oom->reader, record, &kill)) {
            oom->kills++;
            report_kill(rule, &kill);
        }
    }
    if (has_gap)
        check_counter(rule);
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    timer_arm(rule->timer, REST_NS);
    return 0;
}

static void tick(struct rule *rule) {
    struct oom *oom = rule->sensor;
    if (oom->log) {
        sd_event_source_set_enabled(oom->log, SD_EVENT_ON);
    } else {
        check_counter(rule);
        timer_arm(rule->timer, POLL_INTERVAL_NS);
    }
}

static int open_oom(struct rule *rule, struct error *error UNUSED) {
    struct oom *oom = rule->sensor;
    CLEANUP(closep) int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    oom->kills = count_kills();
    // A container may have something else there, which can't seek or can't be watched.
    if (fd >= 0 && lseek(fd, 0, SEEK_END) >= 0 &&
        sd_event_add_io(rule->loop, &oom->log, fd, EPOLLIN, on_log, rule) >= 0) {
        sd_event_source_set_io_fd_own(oom->log, true);
        take_fd(&fd);
        return 0;
    }
    snprintf(rule->trouble, sizeof rule->trouble, "without /dev/kmsg, victims have no name");
    timer_arm(rule->timer, POLL_INTERVAL_NS);
    return 0;
}

static void close_oom(struct rule *rule) {
    sd_event_source_disable_unref(((struct oom *)rule->sensor)->log);
}

const struct sensor_type sensor_oom = {
    .size = sizeof(struct oom), .open = open_oom, .tick = tick, .close = close_oom};

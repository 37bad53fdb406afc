// OOM=: a kill by the kernel, for the host or for a cgroup. The kernel's log wakes the sensor and
// names the victim. Its counter covers for a log that is closed to us or has overflowed.
#include "core/base/units.h"
#include "daemon/rules/sensor.h"

#include <fcntl.h>
#include <syslog.h>

#define POLL_INTERVAL_NS (5 * NS_PER_SEC)
// A flood of messages is read in batches.
#define REST_NS (250 * NS_PER_MS)
#define MAX_RECORDS_AT_ONCE 4096
#define MAX_RECORD_BYTES (8 * KIB)

struct oom {
    sd_event_source *log; // Owns its descriptor.
    uint64_t kills;       // By the counter, or more if the log has told of more.
};

static uint64_t count_kills(void) {
    CLEANUP(buffer_release) struct buffer text = {0};
    return buffer_read_file(&text, AT_FDCWD, "/proc/vmstat", MIB) < 0
               ? 0
               : text_number_after((char *)text.data, "\noom_kill ");
}

// "3,812,5033,-;Out of memory: Killed process 71 (java) total-vm:9kB, anon-rss:8kB, ...". The
// priority shows that it is the kernel's. Only a cause that holds no stranger's text may come
// first.
static bool read_kill(struct rule *rule, char *record) {
    static const char mark[] = ": Killed process ";
    char *cause = strchr(record, ';'), *kill = strstr(record, mark);
    if (strtoul(record, NULL, 10) != LOG_ERR || !cause || !kill ||
        !(after_prefix(++cause, "Out of memory") ||
          after_prefix(cause, "Memory cgroup out of memory")))
        return false;
    char *name = strstr(kill, " ("), *end = NULL;
    for (char *at = name; at && (at = strstr(at + 1, ") total-vm:"));)
        end = at;
    if (!end)
        return false;
    rule_sense(rule, 0, "%s ran out of memory, and the kernel killed %.*s (pid %ju, %s)",
               *cause == 'M' ? "a cgroup" : "the host", (int)(end - name - 2), name + 2,
               (uintmax_t)text_number_after(kill, mark),
               units_size(text_number_after(end, "anon-rss:") * KIB).text);
    return true;
}

static void check_counter(struct rule *rule) {
    struct oom *oom = rule->sensor;
    uint64_t kills = count_kills();
    if (kills > oom->kills)
        rule_sense(rule, 0, "memory ran out, and the kernel killed %ju process%s",
                   (uintmax_t)(kills - oom->kills), kills - oom->kills > 1 ? "es" : "");
    oom->kills = MAX(kills, oom->kills);
}

static int on_log(sd_event_source *source, int fd, uint32_t events UNUSED, void *context) {
    struct rule *rule = context;
    struct oom *oom = rule->sensor;
    char record[MAX_RECORD_BYTES + 1];
    bool has_gap = false;
    for (int i = 0; i < MAX_RECORDS_AT_ONCE; i++) {
        ssize_t count = read(fd, record, MAX_RECORD_BYTES);
        has_gap |= count < 0 && errno == EPIPE;
        if (count == 0 || (count < 0 && errno != EPIPE))
            break;
        record[MAX(count, 0)] = 0;
        oom->kills += read_kill(rule, record);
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
        sd_event_source_set_io_fd_own(oom->log, take_fd(&fd) >= 0);
        return 0;
    }
    snprintf(rule->trouble, sizeof rule->trouble, "without /dev/kmsg, victims have no name");
    timer_arm(rule->timer, POLL_INTERVAL_NS);
    return 0;
}

static void close_oom(struct rule *rule) {
    sd_event_source_disable_unref(((struct oom *)rule->sensor)->log);
}

const struct sensor_type sensor_oom = {sizeof(struct oom), open_oom, tick, close_oom};

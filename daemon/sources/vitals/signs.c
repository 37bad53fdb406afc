#include "daemon/sources/vitals/signs.h"

#include <fcntl.h>

#define MAX_FILE_BYTES (16 * MIB)

enum file {
    FILE_STAT,
    FILE_MEMINFO,
    FILE_VMSTAT,
    FILE_DISKSTATS,
    FILE_PSI_CPU, // These three are in the order of their signs.
    FILE_PSI_MEMORY,
    FILE_PSI_IO,
    FILE_COUNT
};

static const char *const paths[] = {"stat",         "meminfo",         "vmstat",     "diskstats",
                                    "pressure/cpu", "pressure/memory", "pressure/io"};

static const char *const keys[] = {"cpu_busy_permille",
                                   "cpu_steal_permille",
                                   "run_queue",
                                   "psi_cpu_permille",
                                   "psi_memory_permille",
                                   "psi_io_permille",
                                   "memory_available_mib",
                                   "swapped_pages",
                                   "major_faults",
                                   "disk_busy_permille",
                                   "oom_kills"};

struct counter {
    uint64_t total;
    uint64_t time_ns; // 0 if it has never been read.
};

struct disk {
    uint64_t device;
    struct counter busy_ms;
};

struct vitals {
    int fds[FILE_COUNT];
    struct buffer text;
    uint64_t time_ns;
    struct counter counters[VITAL_COUNT];
    struct counter cpu_ticks;
    struct table disks;
};

void vitals_free(struct vitals *vitals) {
    if (!vitals)
        return;
    for (enum file file = 0; file < FILE_COUNT; file++)
        closep(&vitals->fds[file]);
    buffer_release(&vitals->text);
    table_release(&vitals->disks);
    free(vitals);
}

// NULL if it can't be read. Files of many records come a page at a time, and only a page that is
// nearly full can have another after it.
static char *read_file(struct vitals *vitals, enum file file) {
    struct buffer *text = &vitals->text;
    buffer_clear(text);
    while (vitals->fds[file] >= 0 && text->size < MAX_FILE_BYTES) {
        size_t room = MAX(text->size, 8 * KIB);
        char *end = (char *)buffer_reserve(text, room);
        ssize_t count = end ? pread(vitals->fds[file], end, room, (off_t)text->size) : -1;
        if (count < 0)
            break;
        end[count] = 0;
        text->size += (size_t)count;
        if ((size_t)count < 3 * KIB)
            return (char *)text->data;
    }
    return NULL;
}

static bool find_number(const char *text, const char *label, uint64_t *number) {
    const char *found = text ? strstr(text, label) : NULL;
    if (found)
        *number = strtoull(found + strlen(label), NULL, 10);
    return found;
}

// False unless the last reading had the counter too. Some can step back.
static bool advance(const struct vitals *vitals, const struct vitals_reading *reading,
                    struct counter *counter, uint64_t total, uint64_t *growth) {
    bool was_read = counter->time_ns != 0 && counter->time_ns == vitals->time_ns;
    *growth = total - MIN(total, counter->total);
    *counter = (struct counter){total, reading->time_ns + reading->duration_ns};
    return was_read;
}

static uint64_t scaled(uint64_t growth, uint64_t scale, uint64_t whole) {
    return (uint64_t)((double)growth * (double)scale / (double)MAX(whole, 1) + 0.5);
}

static void set(struct vitals_reading *reading, enum vital vital, uint64_t value) {
    reading->has[vital] = true;
    reading->values[vital] = ends_with(keys[vital], "_permille") ? MIN(value, 1000) : value;
}

// Sets the sign to its counter's growth times SCALE over WHOLE.
static void set_growth(struct vitals *vitals, struct vitals_reading *reading, enum vital vital,
                       uint64_t total, uint64_t scale, uint64_t whole) {
    uint64_t growth;
    if (advance(vitals, reading, &vitals->counters[vital], total, &growth))
        set(reading, vital, scaled(growth, scale, whole));
}

static void read_cpus(struct vitals *vitals, struct vitals_reading *reading) {
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        STEAL = 7,
        COLUMNS // Guests' time, which follows, is counted in the first two as well.
    };
    char *text = read_file(vitals, FILE_STAT);
    uint64_t ticks[COLUMNS], all = 0, passed, running;
    if (!text || !after_prefix(text, "cpu "))
        return;
    char *rest = text + strlen("cpu ");
    for (size_t column = 0; column < COLUMNS; column++)
        all += ticks[column] = strtoull(rest, &rest, 10);
    advance(vitals, reading, &vitals->cpu_ticks, all, &passed);
    set_growth(vitals, reading, VITAL_CPU_BUSY, all - ticks[IDLE] - ticks[IO_WAIT] - ticks[STEAL],
               1000, passed);
    set_growth(vitals, reading, VITAL_CPU_STEAL, ticks[STEAL], 1000, passed);
    // The reader is one of them.
    if (find_number(rest, "\nprocs_running ", &running))
        set(reading, VITAL_RUN_QUEUE, running - MIN(running, 1));
}

static void read_memory(struct vitals *vitals, struct vitals_reading *reading) {
    uint64_t number, more;
    if (find_number(read_file(vitals, FILE_MEMINFO), "MemAvailable:", &number))
        set(reading, VITAL_MEMORY_AVAILABLE, number / KIB);
    const char *text = read_file(vitals, FILE_VMSTAT);
    if (find_number(text, "\npswpin ", &number) && find_number(text, "\npswpout ", &more))
        set_growth(vitals, reading, VITAL_SWAPPED_PAGES, number + more, NS_PER_SEC,
                   reading->duration_ns);
    if (find_number(text, "\npgmajfault ", &number))
        set_growth(vitals, reading, VITAL_MAJOR_FAULTS, number, NS_PER_SEC, reading->duration_ns);
    if (find_number(text, "\noom_kill ", &number))
        set_growth(vitals, reading, VITAL_OOM_KILLS, number, 1, 1);
}

// The first line is for the time in which some task was stalled.
static void read_pressure(struct vitals *vitals, struct vitals_reading *reading) {
    for (enum file file = FILE_PSI_CPU; file <= FILE_PSI_IO; file++) {
        uint64_t stalled_us;
        if (find_number(read_file(vitals, file), "total=", &stalled_us))
            set_growth(vitals, reading, VITAL_PSI_CPU + (file - FILE_PSI_CPU), stalled_us,
                       1000 * NS_PER_US, reading->duration_ns);
    }
}

// "MAJOR MINOR NAME", and then the tenth number is the time with requests in flight.
static void read_disks(struct vitals *vitals, struct vitals_reading *reading) {
    char *rest = read_file(vitals, FILE_DISKSTATS);
    struct table disks = TABLE_KEYED(struct disk, busy_ms);
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        struct disk disk = {strtoull(line, &line, 10) << 32};
        uint64_t busy_ms = 0, growth;
        disk.device |= strtoull(line, &line, 10);
        line += strspn(line, " ");
        line += strcspn(line, " ");
        for (int column = 0; column < 10; column++)
            busy_ms = strtoull(line, &line, 10);
        int row = table_find(&vitals->disks, &disk);
        if (row >= 0)
            disk = *(struct disk *)table_row(&vitals->disks, (uint32_t)row);
        if (advance(vitals, reading, &disk.busy_ms, busy_ms, &growth))
            set(reading, VITAL_DISK_BUSY,
                MAX(reading->values[VITAL_DISK_BUSY],
                    scaled(growth, 1000 * NS_PER_MS, reading->duration_ns)));
        (void)table_intern(&disks, &disk);
    }
    table_release(&vitals->disks);
    vitals->disks = disks;
}

struct vitals_reading vitals_read(struct vitals *vitals, uint64_t time_ns) {
    struct vitals_reading reading = {vitals->time_ns, time_ns - vitals->time_ns};
    read_cpus(vitals, &reading);
    read_memory(vitals, &reading);
    read_pressure(vitals, &reading);
    read_disks(vitals, &reading);
    vitals->time_ns = time_ns;
    return reading;
}

struct vitals *vitals_new(int proc_fd, uint64_t time_ns) {
    struct vitals *vitals = malloc(sizeof *vitals);
    if (!vitals)
        return NULL;
    *vitals = (struct vitals){.disks = TABLE_KEYED(struct disk, busy_ms)};
    for (enum file file = 0; file < FILE_COUNT; file++)
        vitals->fds[file] = openat(proc_fd, paths[file], O_RDONLY | O_CLOEXEC);
    vitals_read(vitals, time_ns);
    return vitals;
}

uint64_t vitals_time_ns(const struct vitals *vitals) {
    return vitals->time_ns;
}

void vitals_store(const struct vitals_reading *reading, struct history *history) {
    // Finer times would be most of what the notes take up.
    uint64_t start_ns = reading->time_ns / NS_PER_MS * NS_PER_MS;
    uint64_t end_ns = (reading->time_ns + reading->duration_ns) / NS_PER_MS * NS_PER_MS;
    for (enum vital vital = 0; vital < VITAL_COUNT; vital++)
        if (reading->has[vital])
            (void)history_add_note(history,
                                   (struct history_note){.kind = NOTE_VITAL,
                                                         .time_ns = start_ns,
                                                         .duration_ns = end_ns - start_ns,
                                                         .value = (int64_t)reading->values[vital],
                                                         .key = keys[vital]});
}

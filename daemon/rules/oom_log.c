// A record is "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT". Only the kernel can log with a priority
// under 8. mm/oom_kill.c writes these texts, of which it leaves the first out in a flood:
//
//   oom-kill:constraint=...,cpuset=NAME,...,oom_memcg=/a/b,task_memcg=/a/b,task=java,pid=71,uid=5
//   Memory cgroup out of memory: Killed process 71 (java) total-vm:9kB, anon-rss:8kB, ..., UID:5
//   ... Tasks in /a/b are going to be killed due to memory.oom.group set
#include "daemon/rules/oom_log.h"

#include "core/base/text.h"

#include <syslog.h>

// The kills of one group follow at once.
#define GROUP_SPAN_US 100000

static const char *find_last(const char *text, const char *part) {
    const char *last = NULL;
    for (const char *at = strstr(text, part); at; at = strstr(at + 1, part))
        last = at;
    return last;
}

static uint64_t time_us_of(const char *record) {
    const char *first = strchr(record, ',');
    const char *second = first ? strchr(first + 1, ',') : NULL;
    return second ? strtoull(second + 1, NULL, 10) : 0;
}

static void set_cgroup(struct oom_log *log, const char *start, const char *end) {
    snprintf(log->cgroup, sizeof log->cgroup, "%.*s", (int)(end - start), start);
}

// The cpuset's name comes first and can imitate the label, but it can't hold a slash. A cgroup that
// imitates the next label only cuts its own path short.
static void read_summary(struct oom_log *log, const char *text) {
    *log = (struct oom_log){0};
    const char *label = strstr(text, ",oom_memcg=/");
    const char *end = label ? strstr(label, ",task_memcg=") : NULL;
    const char *pid = find_last(text, ",pid=");
    if (!end || !pid)
        return;
    set_cgroup(log, strchr(label, '/'), end);
    log->pid = (uint32_t)text_number_after(pid, "=");
}

static void read_group(struct oom_log *log, const char *path, uint64_t time_us) {
    const char *end = find_last(path, " are going to be killed");
    if (!end)
        return;
    set_cgroup(log, path, end);
    log->group_until_us = time_us + GROUP_SPAN_US;
}

static bool read_kill(const struct oom_log *log, const char *text, uint64_t time_us,
                      struct oom_kill *kill) {
    static const char label[] = ": Killed process ";
    bool is_of_host = after_prefix(text, "Out of memory");
    if (!is_of_host && !after_prefix(text, "Memory cgroup out of memory"))
        return false;
    const char *victim = strstr(text, label);
    const char *name = victim ? strstr(victim, " (") : NULL;
    const char *figures = name ? find_last(name, ") total-vm:") : NULL;
    if (!figures)
        return false;
    name += strlen(" (");
    *kill = (struct oom_kill){.is_of_host = is_of_host,
                              .pid = (uint32_t)text_number_after(victim, label),
                              .size_bytes = text_number_after(figures, "anon-rss:") * KIB};
    snprintf(kill->name, sizeof kill->name, "%.*s", (int)(figures - name), name);
    bool is_cgroup_known = kill->pid == log->pid || time_us < log->group_until_us;
    uint32_t uid = (uint32_t)text_number_after(figures, " UID:");
    kill->tenant = tenant_id_of(is_cgroup_known ? log->cgroup : "", uid);
    return true;
}

bool oom_log_read(struct oom_log *log, const char *record, struct oom_kill *kill) {
    unsigned long priority = strtoul(record, NULL, 10);
    const char *text = strchr(record, ';');
    if (!text)
        return false;
    text++;
    if (priority == LOG_ERR)
        return read_kill(log, text, time_us_of(record), kill);
    if (priority != LOG_INFO)
        return false;
    const char *group = after_prefix(text, "Tasks in ");
    if (group)
        read_group(log, group, time_us_of(record));
    else if (after_prefix(text, "oom-kill:"))
        read_summary(log, text);
    return false;
}

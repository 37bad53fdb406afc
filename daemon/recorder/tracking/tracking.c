#include "daemon/recorder/tracking/tracking.h"

#include <sys/resource.h>

int tracking_init(struct tracking *tracking, struct tracking_settings settings) {
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    *tracking = (struct tracking){
        .proc_fd = settings.proc_fd, .now = settings.opener.now, .deadline_ns = UINT64_MAX};
    tracking->tenants = tenants_new(sysconf(_SC_NPROCESSORS_ONLN), descriptors.rlim_cur);
    tracking->changes = changes_new();
    if (!tracking->tenants || !tracking->changes)
        return -ENOMEM;
    int r = opener_new(settings.opener, &tracking->opener);
    if (r < 0)
        return r;
    tracking->files = files_new(tracking->opener, settings.proc_fd, settings.nudge_fd);
    return tracking->files ? 0 : -ENOMEM;
}

bool tracking_release(struct tracking *tracking) {
    if (!opener_free(tracking->opener))
        return false;
    changes_free(tracking->changes);
    files_free(tracking->files);
    tenants_free(tracking->tenants);
    return true;
}

uint64_t tracking_job_deadline_ns(const struct tracking *tracking) {
    uint64_t snapshot_ns = tracking->deadline_ns;
    return MIN(tracking->now() + OPENER_WAIT_NS, snapshot_ns);
}

bool tracking_run(struct tracking *tracking, struct job *job) {
    opener_submit(tracking->opener, job);
    return opener_wait(tracking->opener, job, tracking_job_deadline_ns(tracking));
}

struct identity *tracking_read_identity(const struct tracking *tracking, uint32_t pid) {
    bool with_cgroup = opener_enter((struct resource){.kind = RESOURCE_CGROUPS});
    return identity_read(tracking->proc_fd, pid, with_cgroup);
}

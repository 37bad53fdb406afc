#include "daemon/rules/wait.h"

#include "core/base/units.h"
#include "daemon/base/log.h"

// The kernel cuts a thread's name to this.
#define KERNEL_NAME_BYTES 15

// 0 for other rules. For= asks that the wait go on for that much longer.
static uint64_t length_ns(const struct rule_config *config) {
    return config->is_enabled && config->kind == RULE_WAIT ? config->wait_ns + config->for_ns : 0;
}

size_t rules_wait_lengths(const struct rules *rules, uint64_t lengths_ns[RULES_MAX]) {
    size_t count = 0;
    for (const struct rule *rule = rules->list; rule < rules->list + rules->count; rule++)
        if (length_ns(&rule->config) > 0)
            lengths_ns[count++] = length_ns(&rule->config);
    return count;
}

static bool is_named(const char *wanted, const char *name) {
    return streq(wanted, name) || (strlen(name) == KERNEL_NAME_BYTES && after_prefix(wanted, name));
}

static bool matches(const struct rule_config *config, const struct long_wait *wait) {
    if (length_ns(config) != wait->length_ns)
        return false;
    if (*config->unit && !streq(config->unit, wait->unit))
        return false;
    return !*config->comm || is_named(config->comm, wait->comm) ||
           is_named(config->comm, wait->process);
}

void rules_wait_report(struct rules *rules, const struct long_wait *wait) {
    struct tenant_id tenant = tenant_id_of(wait->cgroup, wait->uid);
    for (struct rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
        if (!matches(&rule->config, wait))
            continue;
        // A rule for one unit has no neighbours to be fair to. But anyone can take any Comm=.
        const struct tenant_id *whose = *rule->config.unit ? NULL : &tenant;
        rule_sense_for(rule, whose, rule->config.for_ns, "%s (tid %u%s%s) %s for %s", wait->comm,
                       wait->tid, *wait->unit ? " of " : "", wait->unit,
                       wait->is_ongoing ? "has been blocked" : "waited",
                       units_duration(wait->duration_ns).text);
    }
}

void rules_wait_warn(struct rules *rules, const char *why) {
    for (struct rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
        if (length_ns(&rule->config) == 0)
            continue;
        snprintf(rule->trouble, sizeof rule->trouble, "it can't fire, since no waits are seen");
        log_warning("[Trigger %s] can't fire: %s", rule->config.name, why);
    }
}

#include "daemon/snapshots/folder/ownership.h"

#include "core/base/table.h"

struct evidence {
    const struct origin *here;
    struct table boots; // sd_id128_t
    struct table names; // struct ownership_name, each with the latest time that is known.
};

static void evidence_release(struct evidence *evidence) {
    table_release(&evidence->boots);
    table_release(&evidence->names);
}

static int add_boot(struct evidence *evidence, sd_id128_t boot) {
    if (sd_id128_is_null(boot))
        return 0;
    return table_intern(&evidence->boots, &boot) < 0 ? -ENOMEM : 0;
}

// A table's key is compared as bytes, so all after the name must be zero.
static struct ownership_name key_of(const char *host) {
    struct ownership_name key;
    memset(&key, 0, sizeof key);
    snprintf(key.host, sizeof key.host, "%s", host);
    return key;
}

static int add_name(struct evidence *evidence, const char *host, uint64_t wall_ns) {
    struct ownership_name key = key_of(host);
    int row = table_intern(&evidence->names, &key);
    if (row < 0)
        return row;
    struct ownership_name *name = table_row(&evidence->names, (uint32_t)row);
    name->wall_ns = MAX(name->wall_ns, wall_ns);
    return 0;
}

static bool has_present_name(const struct evidence *evidence, const struct ownership_file *file) {
    return *file->host && streq(file->host, evidence->here->host);
}

static bool has_given_name(const struct ownership_file *file) {
    return *file->host && streq(file->host, file->origin.host);
}

static bool has_id(const struct ownership_file *file) {
    return !sd_id128_is_null(file->origin.machine);
}

static bool has_our_id(const struct evidence *evidence, const struct ownership_file *file) {
    return has_id(file) && sd_id128_equal(file->origin.machine, evidence->here->machine);
}

static int gather_boots(struct evidence *evidence, const struct ownership_file *files,
                        size_t count) {
    int r = add_boot(evidence, evidence->here->boot);
    for (const struct ownership_file *file = files; file < files + count && r == 0; file++) {
        bool is_ours = has_id(file) ? has_our_id(evidence, file) : has_present_name(evidence, file);
        if (is_ours && has_given_name(file))
            r = add_boot(evidence, file->origin.boot);
    }
    return r;
}

// Cases 2 and 3.
static bool is_proven(const struct evidence *evidence, const struct ownership_file *file) {
    if (!has_given_name(file))
        return false;
    if (has_id(file))
        return has_our_id(evidence, file);
    return table_find(&evidence->boots, &file->origin.boot) >= 0;
}

// Case 4.
static bool has_former_name(const struct evidence *evidence, const struct ownership_file *file) {
    if (!has_given_name(file) || has_id(file))
        return false;
    struct ownership_name key = key_of(file->host);
    int row = table_find(&evidence->names, &key);
    if (row < 0)
        return false;
    const struct ownership_name *name = table_row(&evidence->names, (uint32_t)row);
    return file->modified_ns <= name->wall_ns;
}

int ownership_decide(struct ownership_file *files, size_t count, const struct origin *here,
                     const struct ownership_name *at_start) {
    CLEANUP(evidence_release)
    struct evidence evidence = {.here = here,
                                .boots = TABLE_OF(sd_id128_t),
                                .names = TABLE_KEYED(struct ownership_name, wall_ns)};
    int r = gather_boots(&evidence, files, count);
    if (r < 0)
        return r;
    r = add_name(&evidence, at_start->host, at_start->wall_ns);
    for (size_t i = 0; i < count && r == 0; i++)
        if (is_proven(&evidence, &files[i]))
            r = add_name(&evidence, files[i].host, files[i].modified_ns);
    if (r < 0)
        return r;
    for (struct ownership_file *file = files; file < files + count; file++)
        file->is_own = has_present_name(&evidence, file) || is_proven(&evidence, file) ||
                       has_former_name(&evidence, file);
    return 0;
}

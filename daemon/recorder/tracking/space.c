#include "daemon/recorder/tracking/space.h"

#define RANGE_BYTES 96 // With its tree node, and its half of a row in the journal.
#define CHARGE_STEP_BYTES (16 * RANGE_BYTES)
#define GREEDY_RANGES 2048 // More than the largest programs have libraries.
#define COPY_COST_NS 400   // For each range, with the reader's copy of it.
#define MIN_JOURNAL_ROWS 8

struct space *space_new(struct tenant *tenant) {
    struct space *space = malloc(sizeof *space);
    if (!space)
        return NULL;
    *space = (struct space){.ranges.count_owner = files_count_owner,
                            .references = 1,
                            .tenant = tenant,
                            .charged_bytes = sizeof *space,
                            .journal = TABLE_OF(struct range)};
    tenant_charge(tenant, BUDGET_MEMORY, space->charged_bytes);
    return space;
}

static bool has_copy(const struct space *space) {
    return space->copies && space->copy_generation == space->copies->generation;
}

// If the note of that is lost, the reader merely keeps some memory.
static void drop_copy(struct space *space) {
    if (has_copy(space))
        (void)table_append(&space->copies->dropped, &space->copy_id);
    space->copies = NULL;
    table_release(&space->journal);
}

void space_unref(struct space *space) {
    if (!space || --space->references > 0)
        return;
    drop_copy(space);
    ranges_release(&space->ranges);
    tenant_charge(space->tenant, BUDGET_MEMORY, -space->charged_bytes);
    free(space);
}

DEFINE_CLEANUP(struct space, space_unref)

void space_set_tenant(struct space *space, struct tenant *tenant) {
    tenant_charge(space->tenant, BUDGET_MEMORY, -space->charged_bytes);
    tenant_charge(tenant, BUDGET_MEMORY, space->charged_bytes);
    space->tenant = tenant;
}

static int make_room(struct space *space, size_t range_count, uint32_t pid) {
    int64_t missing = (int64_t)(sizeof *space + range_count * RANGE_BYTES) - space->charged_bytes;
    if (missing <= 0)
        return 0;
    struct claim claim = {.budget = BUDGET_MEMORY,
                          .amount = MAX(missing, CHARGE_STEP_BYTES),
                          .pid = pid,
                          .is_greedy = range_count > GREEDY_RANGES};
    if (!tenant_claim(space->tenant, claim))
        return -EDQUOT;
    space->charged_bytes += claim.amount;
    return 0;
}

// A range that memory does not suffice for stays unknown.
static void copy_range(void *context, const struct range *range) {
    struct space *copy = context;
    (void)ranges_insert(&copy->ranges, *range);
}

int space_copy(const struct space *space, struct tenant *tenant, uint32_t pid,
               struct space **result) {
    CLEANUP(space_unrefp) struct space *copy = space_new(tenant);
    if (!copy)
        return -ENOMEM;
    size_t count = space->ranges.count;
    struct claim work = {.budget = BUDGET_SCANS,
                         .amount = (int64_t)count * COPY_COST_NS,
                         .pid = pid,
                         .is_greedy = count > GREEDY_RANGES};
    if (make_room(copy, count, pid) < 0 || !tenant_claim(tenant, work))
        return -EDQUOT;
    ranges_visit(&space->ranges, copy_range, copy);
    *result = TAKE(copy);
    return 0;
}

int space_map(struct space *space, struct range range, uint32_t pid) {
    // It may cut an older range in two.
    int r = make_room(space, space->ranges.count + 2, pid);
    if (r < 0)
        return r;
    r = ranges_insert(&space->ranges, range);
    if (!has_copy(space))
        return r;
    // The reader knows a file by its id, which outlives the file.
    const struct file *file = file_of_owner(range.owner);
    if (file)
        range.owner = file->id;
    // Past this size, starting afresh costs no more than the changes did.
    bool is_long = space->journal.count >= MIN_JOURNAL_ROWS + space->ranges.count / 2;
    if (r < 0 || is_long || table_append(&space->journal, &range) < 0)
        drop_copy(space);
    return r;
}

struct lasting_copy {
    struct space *copy;
    const char *executable;
    uint32_t pid;
};

static void copy_if_lasting(void *context, const struct range *range) {
    const struct lasting_copy *lasting = context;
    const struct file *file = file_of_owner(range->owner);
    if (!file || range->start <= UINT32_MAX)
        return;
    bool is_program = lasting->executable && streq(file->path, lasting->executable);
    if (is_program || after_prefix(file->path, "/usr/lib") || after_prefix(file->path, "/lib") ||
        streq(file->path, "[vdso]"))
        (void)space_map(lasting->copy, *range, lasting->pid);
}

struct space *space_copy_lasting(const struct space *space, const char *executable, uint32_t pid) {
    struct lasting_copy lasting = {.executable = executable, .pid = pid};
    if (space->ranges.count <= GREEDY_RANGES)
        lasting.copy = space_new(space->tenant);
    if (lasting.copy)
        ranges_visit(&space->ranges, copy_if_lasting, &lasting);
    return lasting.copy;
}

static bool continues(const struct range *old, const struct range *range) {
    return old->offset - old->start == range->offset - range->start;
}

// JIT compilers make the same memory executable over and over.
bool space_has(const struct space *space, const struct range *range) {
    const struct range *old = space ? ranges_find(&space->ranges, range->start) : NULL;
    if (!old || old->end < range->end)
        return false;
    if (range->owner == OWNER_ANONYMOUS)
        return old->owner == OWNER_ANONYMOUS || old->owner == OWNER_REMAPPED;
    if (range->owner < OWNER_FIRST_FILE)
        return old->owner == range->owner;
    return file_of_owner(old->owner) == file_of_owner(range->owner) && continues(old, range);
}

// Anonymous code over anonymous code means the same.
static bool covers_other_than_anonymous(const struct space *space, uint64_t start, uint64_t end) {
    for (const struct range *old; (old = ranges_find_overlap(&space->ranges, start, end));) {
        if (old->owner != OWNER_ANONYMOUS)
            return true;
        if (covers_other_than_anonymous(space, start, old->start))
            return true;
        start = old->end;
    }
    return false;
}

bool space_would_replace(const struct space *space, const struct range *range) {
    if (!space || space_has(space, range))
        return false;
    if (range->owner == OWNER_ANONYMOUS)
        return covers_other_than_anonymous(space, range->start, range->end);
    return ranges_find_overlap(&space->ranges, range->start, range->end);
}

struct comparison {
    const struct space *older;
    enum space_difference difference;
};

// A record and /proc give a file different keys, but for its inode.
static bool means_the_same(const struct range *old, const struct range *range) {
    const struct file *before = file_of_owner(old->owner);
    const struct file *after = file_of_owner(range->owner);
    if (!before || !after)
        return before == after;
    return before->key.inode == after->key.inode && continues(old, range);
}

static enum space_difference difference_of(const struct range *old, const struct range *range) {
    if (!old || (old->owner == OWNER_UNKNOWN && range->owner != OWNER_UNKNOWN))
        return SPACES_COMPATIBLE;
    if (!means_the_same(old, range))
        return SPACES_CONTRADICT;
    return old->start == range->start && old->end == range->end ? SPACES_EQUAL : SPACES_COMPATIBLE;
}

static void compare_range(void *context, const struct range *range) {
    struct comparison *comparison = context;
    const struct range *old =
        ranges_find_overlap(&comparison->older->ranges, range->start, range->end);
    enum space_difference difference = difference_of(old, range);
    comparison->difference = MAX(comparison->difference, difference);
}

enum space_difference space_compare(const struct space *older, const struct space *newer) {
    struct comparison comparison = {.older = older, .difference = SPACES_EQUAL};
    if (older->ranges.count != newer->ranges.count)
        comparison.difference = SPACES_COMPATIBLE;
    ranges_visit(&newer->ranges, compare_range, &comparison);
    return comparison.difference;
}

struct copy_update {
    void (*visit)(void *context, const struct range *range);
    void *context;
};

static void visit_with_file_id(void *context, const struct range *range) {
    const struct copy_update *update = context;
    const struct file *file = file_of_owner(range->owner);
    struct range copy = *range;
    if (file)
        copy.owner = file->id;
    update->visit(update->context, &copy);
}

void space_update_copy(struct space *space, struct space_copies *copies,
                       void (*visit)(void *context, const struct range *range), void *context) {
    if (has_copy(space)) {
        for (uint32_t i = 0; i < space->journal.count; i++)
            visit(context, table_row(&space->journal, i));
    } else {
        space->copies = copies;
        space->copy_generation = copies->generation;
        space->copy_id = ++copies->last_id;
        ranges_visit(&space->ranges, visit_with_file_id,
                     &(struct copy_update){.visit = visit, .context = context});
    }
    if (space->journal.rows)
        table_release(&space->journal);
}

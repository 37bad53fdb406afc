#include "daemon/resolver/child/stacks.h"

void stacks_init(struct stacks *stacks, const uint8_t *arena, struct modules *modules,
                 struct jit *jit, struct results *results) {
    *stacks = (struct stacks){.arena = arena,
                              .modules = modules,
                              .jit = jit,
                              .results = results,
                              .stamped_files = TABLE_OF(uint64_t),
                              .first_stamp = 1};
}

static struct walk_site stop(enum truncation why) {
    return (struct walk_site){.truncation = why};
}

static struct walk_site visit_unknown(struct stacks *stacks, uint64_t address,
                                      enum truncation why) {
    results_define_frame(stacks->results, (struct frame_definition){.address = address});
    return stop(why);
}

// JIT compilers keep frame pointers, since their own runtimes walk the stack.
static struct walk_site visit_jit(struct stacks *stacks, uint64_t address) {
    bool has_name = jit_put_frame(stacks->jit, address);
    if (stacks->range->owner != OWNER_ANONYMOUS && !has_name)
        return stop(TRUNCATION_NO_TABLES);
    return (struct walk_site){.rule = &stacks->frame_pointer_rule};
}

// V8 links its interpreter into the program, without tables. It follows the JIT's convention.
static bool is_runtime_builtin(const char *name) {
    return !*name || after_prefix(name, "Builtins_");
}

static void put_site(struct stacks *stacks, struct site *site, uint64_t address) {
    if (site->stamp == stacks->stamp) {
        results_put_frame(stacks->results, site->frame);
        return;
    }
    struct frame_definition frame = {.address = address,
                                     .name = strings_get(&stacks->modules->names, site->name),
                                     .build_id = stacks->module->image->build_id.hex};
    site->stamp = stacks->stamp;
    site->frame = results_define_frame(stacks->results, frame);
}

static struct walk_site visit_image(struct stacks *stacks, uint64_t address, bool is_call) {
    struct modules *modules = stacks->modules;
    const struct image *image = stacks->module->image->image;
    uint64_t offset = address - stacks->range->start + stacks->range->offset;
    struct site *site = modules_find_site(modules, stacks->module, address, offset, is_call);
    if (!site)
        return visit_unknown(stacks, address, TRUNCATION_OVER_BUDGET);
    put_site(stacks, site, address);
    if (image_arch(image) != stacks->arch)
        return stop(TRUNCATION_NO_TABLES);
    if (site->rule >= 0)
        return (struct walk_site){.rule = table_row(&modules->book.rules, (uint32_t)site->rule),
                                  .in_glibc = image_is_glibc(image)};
    enum truncation why = (enum truncation)(-site->rule);
    if (why == TRUNCATION_NO_TABLES && stacks->space->has_jit &&
        is_runtime_builtin(strings_get(&modules->names, site->name)))
        return (struct walk_site){.rule = &stacks->frame_pointer_rule};
    return stop(why);
}

static void enter_range(struct stacks *stacks, uint64_t address) {
    stacks->range = ranges_find(&stacks->space->ranges, address);
    if (!stacks->range || stacks->range->owner < OWNER_FIRST_FILE)
        return;
    uint64_t file_id = stacks->range->owner;
    stacks->module = modules_find(stacks->modules, file_id, address);
    if (!stacks->module->image)
        return;
    int row = channel_must(table_intern(&stacks->stamped_files, &file_id));
    stacks->stamp = stacks->first_stamp + (uint32_t)row;
}

static struct walk_site visit(void *context, uint64_t address, bool is_call, bool is_guess) {
    struct stacks *stacks = context;
    if (results_stack_is_full(stacks->results))
        return stop(TRUNCATION_OVER_BUDGET);
    if (!stacks->range || address < stacks->range->start || address >= stacks->range->end)
        enter_range(stacks, address);
    const struct range *range = stacks->range;
    if (!range && is_guess)
        return stop(TRUNCATION_NO_TABLES);
    if (!range || range->owner == OWNER_UNKNOWN)
        return visit_unknown(stacks, address, TRUNCATION_NO_MAPPING);
    if (range->owner < OWNER_FIRST_FILE || stacks->module->is_not_elf)
        return visit_jit(stacks, address);
    if (stacks->module->image)
        return visit_image(stacks, address, is_call);
    return visit_unknown(stacks, address,
                         stacks->module->is_refused ? TRUNCATION_OVER_BUDGET : TRUNCATION_NO_FILE);
}

static void follow_edition(struct stacks *stacks) {
    if (stacks->edition == stacks->results->edition)
        return;
    // Rather than let stamps repeat, we make way for a new resolver.
    channel_must(stacks->first_stamp < INT32_MAX ? 0 : -EOVERFLOW);
    stacks->edition = stacks->results->edition;
    stacks->first_stamp += stacks->stamped_files.count;
    table_clear(&stacks->stamped_files);
}

void stacks_resolve(struct stacks *stacks, const struct sample_command *command,
                    struct space_copy *space) {
    const struct arch *host = arch_host();
    struct walk_sample sample = {
        .arch = command->is_compat && host->compat ? host->compat : host,
        .registers = (const void *)(stacks->arena + command->registers),
        .stack = stacks->arena + command->stack,
        .stack_bytes = command->stack_bytes,
        .chain = (const void *)(stacks->arena + command->chain),
        .chain_length = command->chain_length,
        .roots = &space->roots,
    };
    if (stacks->arch != sample.arch)
        stacks->frame_pointer_rule = rule_frame_pointer(sample.arch);
    stacks->arch = sample.arch;
    stacks->space = space;
    stacks->range = NULL;
    results_begin_stack(stacks->results);
    follow_edition(stacks);
    struct walker walker = {.book = &stacks->modules->book, .visit = visit, .context = stacks};
    enum truncation truncation = TRUNCATION_NOT_ASKED;
    if (command->register_count > 0)
        truncation = walk_stack(&walker, &sample);
    else
        visit(stacks, sample.chain[0], false, false);
    results_end_stack(stacks->results, truncation);
}

#include "daemon/resolver/child/resolver.h"

#include "core/base/cursor.h"
#include "core/base/hash.h"
#include "core/unwind/walk.h"
#include "daemon/resolver/arena.h"
#include "daemon/resolver/child/jit.h"
#include "daemon/resolver/child/modules.h"
#include "daemon/resolver/child/sandbox.h"

#include <sys/mman.h>
#include <sys/prctl.h>

struct space_copy {
    uint64_t id;
    struct ranges ranges;
    bool has_jit;
    struct roots roots;
    UT_hash_handle hh;
};

// A frame is defined once for each file and chunk. Such a pair is known by its stamp.
struct stamp_key {
    uint64_t file_id;
    uint64_t chunk;
};

struct resolver {
    struct channel channel;
    const uint8_t *arena;
    struct space_copy *spaces;
    struct modules modules;
    struct jit jit;
    struct buffer results;
    uint32_t definitions;
    struct table stamps;
    uint32_t first_stamp; // Those before it are forgotten.

    // For the current sample.
    const struct arch *arch;
    struct rule guess;
    const struct space_copy *space;
    uint64_t process;
    uint64_t chunk;
    uint32_t stamp;
    bool owes_build_id;
    const struct range *range; // Callers tend to be in the same mapping.
    struct module *module;
    struct walker walker;
};

static struct space_copy *find_space(struct resolver *resolver, uint64_t id) {
    struct space_copy *space;
    HASH_FIND(hh, resolver->spaces, &id, sizeof id, space);
    if (space)
        return space;
    space = calloc(1, sizeof *space);
    channel_must(space ? 0 : -ENOMEM);
    space->id = id;
    HASH_ADD(hh, resolver->spaces, id, sizeof id, space);
    channel_must(HASH_WAS_ADDED(space) ? 0 : -ENOMEM);
    return space;
}

// Adds a frame to the results, and defines it there.
static uint32_t define(struct resolver *resolver, uint64_t address, uint64_t late_id,
                       const char *name, const char *build_id) {
    struct buffer *results = &resolver->results;
    buffer_put_varint(results, FRAME_DEFINED);
    buffer_put_varint(results, address);
    buffer_put_varint(results, late_id);
    buffer_put_string(results, results->size < RESOLVER_MAX_MESSAGE_BYTES / 4 ? name : "");
    buffer_put_string(results, build_id);
    return resolver->definitions++;
}

static struct walk_site define_unknown(struct resolver *resolver, uint64_t address,
                                       enum truncation why) {
    define(resolver, address, 0, "", "");
    return (struct walk_site){.truncation = why};
}

// JIT compilers keep frame pointers, since their own runtimes walk the stack.
static struct walk_site visit_jit(struct resolver *resolver, uint64_t address) {
    uint64_t late_id;
    const char *name = jit_find_name(&resolver->jit, resolver->process, address, &late_id);
    define(resolver, address, late_id, name, "");
    if (resolver->range->owner != OWNER_ANONYMOUS && !*name)
        return (struct walk_site){.truncation = TRUNCATION_NO_TABLES};
    return (struct walk_site){.rule = &resolver->guess};
}

// V8 links its interpreter into the program, without tables. It follows the JIT's convention.
static bool is_runtime_builtin(const char *name) {
    return !*name || after_prefix(name, "Builtins_");
}

static struct walk_site visit_image(struct resolver *resolver, uint64_t address, bool is_call) {
    struct modules *modules = &resolver->modules;
    struct module *module = resolver->module;
    uint64_t offset = address - resolver->range->start + resolver->range->offset;
    struct site *site = modules_find_site(modules, module, address, offset, is_call);
    if (site->stamp == resolver->stamp) {
        buffer_put_varint(&resolver->results, FRAME_FIRST_KNOWN + site->definition);
    } else {
        site->stamp = resolver->stamp;
        site->definition = define(resolver, address, 0, strings_get(&modules->names, site->name),
                                  resolver->owes_build_id ? module_build_id(module) : "");
        resolver->owes_build_id = false;
    }
    if (module_arch(module) != resolver->arch)
        return (struct walk_site){.truncation = TRUNCATION_NO_TABLES};
    if (site->rule >= 0)
        return (struct walk_site){.rule = table_row(&modules->book.rules, (uint32_t)site->rule),
                                  .in_glibc = module_is_glibc(module)};
    if (site->rule == -TRUNCATION_NO_TABLES && resolver->space->has_jit &&
        is_runtime_builtin(strings_get(&modules->names, site->name)))
        return (struct walk_site){.rule = &resolver->guess};
    return (struct walk_site){.truncation = (enum truncation) - site->rule};
}

static void enter_file(struct resolver *resolver, uint64_t file_id, uint64_t address) {
    resolver->module = modules_find(&resolver->modules, file_id, address);
    if (!resolver->module->image)
        return;
    uint32_t count = resolver->stamps.count;
    uint32_t row = (uint32_t)channel_must(
        table_intern(&resolver->stamps, &(struct stamp_key){file_id, resolver->chunk}));
    resolver->stamp = resolver->first_stamp + row;
    resolver->owes_build_id = row == count;
}

static struct walk_site visit(void *context, uint64_t address, bool is_call, bool is_guess) {
    struct resolver *resolver = context;
    const struct range *range = resolver->range;
    if (!range || address < range->start || address >= range->end) {
        range = resolver->range = ranges_find(&resolver->space->ranges, address);
        if (range && range->owner >= OWNER_FIRST_FILE)
            enter_file(resolver, range->owner, address);
    }
    if (!range && is_guess)
        return (struct walk_site){.truncation = TRUNCATION_NO_TABLES};
    if (!range || range->owner == OWNER_UNKNOWN)
        return define_unknown(resolver, address, TRUNCATION_NO_MAPPING);
    if (range->owner < OWNER_FIRST_FILE || resolver->module->is_not_elf)
        return visit_jit(resolver, address);
    if (!resolver->module->image)
        return define_unknown(resolver, address, TRUNCATION_NO_FILE);
    return visit_image(resolver, address, is_call);
}

static void run_sample(struct resolver *resolver, struct cursor *commands) {
    struct sample_command command;
    for (uint64_t *word = (uint64_t *)&command; word < (uint64_t *)(&command + 1); word++)
        *word = cursor_varint(commands);
    const struct arch *host = arch_host();
    struct space_copy *space = find_space(resolver, command.space);
    struct walk_sample sample = {
        .arch = command.is_compat && host->compat ? host->compat : host,
        .registers = (const void *)(resolver->arena + command.registers),
        .stack = resolver->arena + command.stack,
        .stack_bytes = command.stack_bytes,
        .chain = (const void *)(resolver->arena + command.chain),
        .chain_length = command.chain_length,
        .roots = &space->roots,
    };
    if (resolver->arch != sample.arch)
        resolver->guess = rule_frame_pointer(sample.arch);
    resolver->arch = sample.arch;
    resolver->space = space;
    resolver->process = command.process;
    resolver->chunk = command.chunk;
    resolver->range = NULL;
    enum truncation truncation = TRUNCATION_NOT_ASKED;
    if (command.register_count > 0)
        truncation = walk_stack(&resolver->walker, &sample);
    else
        visit(resolver, sample.chain[0], false, false);
    buffer_put_varint(&resolver->results, FRAME_END);
    buffer_put_varint(&resolver->results, truncation);
}

static void run_map(struct resolver *resolver, struct cursor *commands) {
    struct space_copy *space = find_space(resolver, cursor_varint(commands));
    struct range range;
    range.start = cursor_varint(commands);
    range.end = cursor_varint(commands);
    range.offset = cursor_varint(commands);
    range.owner = cursor_varint(commands);
    space->has_jit |= range.owner == OWNER_ANONYMOUS;
    channel_must(ranges_insert(&space->ranges, range));
}

static void run_command(struct resolver *resolver, struct cursor *commands) {
    uint64_t command = cursor_varint(commands);
    if (command == COMMAND_MAP) {
        run_map(resolver, commands);
    } else if (command == COMMAND_DROP_SPACE) {
        struct space_copy *space = find_space(resolver, cursor_varint(commands));
        ranges_release(&space->ranges);
        HASH_DEL(resolver->spaces, space);
        free(space);
    } else if (command == COMMAND_FORGET) {
        // Rather than let stamps repeat, we make way for a new resolver.
        channel_must(resolver->first_stamp < INT32_MAX ? 0 : -EOVERFLOW);
        resolver->first_stamp += resolver->stamps.count;
        resolver->definitions = 0;
        table_clear(&resolver->stamps);
    } else if (command == COMMAND_LATE_NAMES) {
        uint64_t process = cursor_varint(commands);
        jit_put_late_names(&resolver->jit, process, cursor_varint(commands), &resolver->results);
        resolver->channel.sample++;
    } else {
        run_sample(resolver, commands);
        resolver->channel.sample++;
    }
    resolver->channel.progress->steps++;
}

static void *map_and_close(int fd, size_t size, int protection) {
    void *data = mmap(NULL, size, protection, MAP_SHARED | MAP_NORESERVE, fd, 0);
    channel_must(data == MAP_FAILED ? -ENOMEM : close(fd));
    return data;
}

void resolver_main(void) {
    struct resolver resolver = {
        .channel.progress =
            map_and_close(RESOLVER_PROGRESS_FD, sizeof(struct progress), PROT_READ | PROT_WRITE),
        .arena = map_and_close(RESOLVER_ARENA_FD, ARENA_BYTES, PROT_READ),
        // Ids must not repeat those of an earlier resolver, which can't have made one in 16 ns.
        .jit = {.channel = &resolver.channel, .next_id = clock_ns(CLOCK_MONOTONIC) / 16},
        .stamps = TABLE_OF(struct stamp_key),
        .first_stamp = 1,
        .walker = {&resolver.modules.book, visit, &resolver},
    };
    modules_init(&resolver.modules, &resolver.channel, sysconf(_SC_NPROCESSORS_ONLN));
    prctl(PR_SET_NAME, "profd-resolver");
    channel_must(sandbox_enter());

    for (struct buffer batch = {0};;) {
        int fds[IO_MAX_FDS];
        channel_receive(&batch, fds);
        modules_begin_batch(&resolver.modules, clock_ns(CLOCK_MONOTONIC));
        resolver.jit.batch++;
        resolver.channel.sample = 0;
        buffer_clear(&resolver.results);
        for (struct cursor commands = cursor_over(batch.data, batch.size);
             cursor_left(&commands) > 0;)
            run_command(&resolver, &commands);
        modules_end_batch(&resolver.modules);
        channel_send(MESSAGE_RESULTS, &resolver.results);
    }
}

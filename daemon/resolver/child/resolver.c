#include "daemon/resolver/child/resolver.h"

#include "core/base/cursor.h"
#include "daemon/resolver/arena.h"
#include "daemon/resolver/child/sandbox.h"
#include "daemon/resolver/child/stacks.h"

#include <sys/mman.h>
#include <sys/prctl.h>

struct resolver {
    struct channel channel;
    struct meter meter;
    struct results results;
    struct modules modules;
    struct jit jit;
    struct stacks stacks;
    struct space_copy *spaces;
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

static void map_range(struct resolver *resolver, struct cursor *commands) {
    struct space_copy *space = find_space(resolver, cursor_varint(commands));
    struct range range;
    cursor_copy(commands, &range, sizeof range);
    space->has_jit |= range.owner == OWNER_ANONYMOUS;
    channel_must(ranges_insert(&space->ranges, range));
}

static void drop_space(struct resolver *resolver, struct cursor *commands) {
    struct space_copy *space = find_space(resolver, cursor_varint(commands));
    ranges_release(&space->ranges);
    HASH_DEL(resolver->spaces, space);
    free(space);
}

static void serve_request(struct resolver *resolver, uint64_t command, struct cursor *commands) {
    struct request request;
    cursor_copy(commands, &request, sizeof request);
    meter_begin_request(&resolver->meter, &request);
    if (command == COMMAND_SAMPLE) {
        struct sample_command sample;
        cursor_copy(commands, &sample, sizeof sample);
        stacks_resolve(&resolver->stacks, &sample, find_space(resolver, sample.space));
    } else {
        jit_put_late_names(&resolver->jit, cursor_varint(commands));
    }
    results_end_request(&resolver->results, &resolver->meter);
    modules_keep_within_limits(&resolver->modules);
    resolver->channel.request++;
}

static void run_command(struct resolver *resolver, struct cursor *commands) {
    uint64_t command = cursor_varint(commands);
    if (command == COMMAND_MAP)
        map_range(resolver, commands);
    else if (command == COMMAND_DROP_SPACE)
        drop_space(resolver, commands);
    else if (command == COMMAND_FORGET)
        results_forget(&resolver->results);
    else if (command == COMMAND_HURRY)
        meter_set_hurry(&resolver->meter, cursor_varint(commands));
    else
        serve_request(resolver, command, commands);
    resolver->channel.progress->steps++;
}

static void serve_batch(struct resolver *resolver, struct cursor commands) {
    resolver->channel.request = 0;
    meter_begin_batch(&resolver->meter);
    modules_begin_batch(&resolver->modules, clock_ns(CLOCK_MONOTONIC));
    while (cursor_left(&commands) > 0)
        run_command(resolver, &commands);
    // Before the last results, so that no file is held once the daemon has moved on.
    modules_end_batch(&resolver->modules);
    jit_end_batch(&resolver->jit);
    results_send(&resolver->results);
}

static void *map_and_close(int fd, size_t size, int protection) {
    void *data = mmap(NULL, size, protection, MAP_SHARED | MAP_NORESERVE, fd, 0);
    channel_must(data == MAP_FAILED ? -ENOMEM : close(fd));
    return data;
}

void resolver_main(void) {
    static struct resolver resolver = {.results.edition = 1};
    resolver.channel.progress =
        map_and_close(RESOLVER_PROGRESS_FD, sizeof(struct progress), PROT_READ | PROT_WRITE);
    const uint8_t *arena = map_and_close(RESOLVER_ARENA_FD, ARENA_BYTES, PROT_READ);
    meter_init(&resolver.meter, &resolver.channel);
    modules_init(&resolver.modules, &resolver.meter, sysconf(_SC_NPROCESSORS_ONLN));
    jit_init(&resolver.jit, &resolver.meter, &resolver.results);
    stacks_init(&resolver.stacks, arena, &resolver.modules, &resolver.jit, &resolver.results);
    prctl(PR_SET_NAME, "profd-resolver");
    channel_must(sandbox_enter());

    for (struct buffer batch = {0};;) {
        int fds[IO_MAX_FDS];
        channel_receive(&batch, fds);
        serve_batch(&resolver, cursor_over(batch.data, batch.size));
    }
}

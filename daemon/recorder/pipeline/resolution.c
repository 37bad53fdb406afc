#include "daemon/recorder/pipeline/resolution.h"

#include "daemon/base/log.h"

#define MAX_ATTEMPTS 4
// A new resolver has to read everyone's files again.
#define CRASH_COST_NS (200 * NS_PER_MS)
#define HANG_COST_NS (3 * NS_PER_SEC)

int resolution_init(struct resolution *resolution, struct tracking *tracking,
                    struct processes *processes, const struct arena *arena) {
    *resolution = (struct resolution){.broker = {.tracking = tracking, .processes = processes},
                                      .copies = {.generation = 1, .dropped = TABLE_OF(uint64_t)},
                                      .arena = arena,
                                      .fallback = chunk_new()};
    int r = resolver_client_init(&resolution->client, arena->fd, &tracking->deadline_ns);
    return r == 0 && !resolution->fallback ? -ENOMEM : r;
}

void resolution_release(struct resolution *resolution) {
    resolver_client_release(&resolution->client);
    table_release(&resolution->copies.dropped);
    chunk_free(TAKE(resolution->fallback));
}

static uint64_t allowance_ns(const struct tenant *tenant, enum budget budget) {
    int64_t room_ns = tenant_room(tenant, budget);
    return (uint64_t)MAX(room_ns, 0);
}

struct space_update {
    struct resolver_client *client;
    const struct space *space;
};

static void put_range(void *context, const struct range *range) {
    const struct space_update *update = context;
    resolver_client_put_range(update->client, update->space->copy_id, range);
}

static void put_request(struct resolution *resolution, const struct resolution_request *request) {
    const struct process *process = request->subject.process;
    const struct queued_sample *sample = request->sample;
    struct request header = {
        .process = process->serial,
        .tenant = tenant_numbers(process->tenant).tenant,
        .allowance = {.first_ns = allowance_ns(process->tenant, BUDGET_FIRST_READS),
                      .again_ns = allowance_ns(process->tenant, BUDGET_REREADS)}};
    if (!sample) {
        resolver_client_put_late_names(&resolution->client, &header, process->live_threads == 0);
        return;
    }
    struct space *space = request->subject.space;
    space_update_copy(space, &resolution->copies, put_range,
                      &(struct space_update){.client = &resolution->client, .space = space});
    struct sample_command command = {.space = space->copy_id,
                                     .chain = queued_user_chain(sample),
                                     .registers = queued_registers(sample),
                                     .stack = queued_stack(sample),
                                     .chain_length = sample->user_depth,
                                     .register_count = sample->register_count,
                                     .stack_bytes = sample->stack_bytes,
                                     .is_compat = sample->abi == PERF_SAMPLE_REGS_ABI_32};
    resolver_client_put_sample(&resolution->client, &header, &command);
}

static struct frame_origin find_origin(const struct subject *subject, uint64_t address,
                                       const char *build_id) {
    const struct range *range = ranges_find(&subject->space->ranges, address);
    if (!range || range->owner == OWNER_UNKNOWN)
        return (struct frame_origin){.kind = MODULE_NONE};
    struct file *file = file_of_owner(range->owner);
    if (!file)
        return (struct frame_origin){.kind = MODULE_JIT};
    // With it, a frame that can't be named later on may still be named by the viewer.
    if (*build_id)
        memcpy(file->build_id.hex, build_id, strlen(build_id) + 1);
    return (struct frame_origin){.kind = MODULE_FILE,
                                 .path = file->path,
                                 .build_id = file->build_id.hex,
                                 .offset = address - range->start + range->offset};
}

static struct frame_origin locate(void *context, uint32_t request, uint64_t address,
                                  const char *build_id) {
    const struct resolution *resolution = context;
    return find_origin(&resolution->requests[request].subject, address, build_id);
}

static void on_stack(void *context, uint32_t request, const struct stack_reply *stack) {
    struct resolution *resolution = context;
    const struct replies *replies = &resolution->client.replies;
    resolution->listener->on_stack(resolution->listener->context, &resolution->requests[request],
                                   stack, replies->known, replies->edition);
    resolution->finished = request + 1;
}

static void on_late_name(void *context, uint32_t request, uint64_t id, const char *name) {
    const struct resolution *resolution = context;
    resolution->listener->on_late_name(resolution->listener->context,
                                       &resolution->requests[request], id, name);
}

static void on_done(void *context, uint32_t request, struct request_outcome outcome) {
    struct resolution *resolution = context;
    const struct process *process = resolution->requests[request].subject.process;
    if (outcome.spent.first_ns > 0)
        tenant_charge(process->tenant, BUDGET_FIRST_READS, (int64_t)outcome.spent.first_ns);
    if (outcome.spent.again_ns > 0)
        tenant_charge(process->tenant, BUDGET_REREADS, (int64_t)outcome.spent.again_ns);
    if (outcome.was_refused)
        tenant_count_refusals(process->tenant, BUDGET_FIRST_READS, process->pid, 1);
    resolution->finished = request + 1;
}

static bool answer(void *context, const struct question *question, struct answer *out) {
    struct resolution *resolution = context;
    const struct subject *subject = &resolution->requests[question->request].subject;
    return broker_answer(&resolution->broker, subject, question, out);
}

static void on_answer_sent(void *context, const struct answer *sent) {
    struct resolution *resolution = context;
    broker_release_answer(&resolution->broker, sent);
}

static int exchange(struct resolution *resolution, size_t count) {
    struct table *dropped = &resolution->copies.dropped;
    for (uint32_t i = 0; i < dropped->count; i++)
        resolver_client_put_dropped_space(&resolution->client, *(uint64_t *)table_row(dropped, i));
    table_clear(dropped);
    for (size_t i = 0; i < count; i++)
        put_request(resolution, &resolution->requests[i]);
    struct resolver_handler handler = {.replies = {.locate = locate,
                                                   .on_stack = on_stack,
                                                   .on_late_name = on_late_name,
                                                   .on_done = on_done,
                                                   .context = resolution},
                                       .answer = answer,
                                       .on_answer_sent = on_answer_sent};
    return resolver_client_exchange(&resolution->client, &handler);
}

// Returns whether something was found at fault, and will be skipped for a while.
static bool blame(struct resolution *resolution, int code) {
    const char *what = code == -ETIMEDOUT || code == -ETIME ? "hung" : "failed";
    uint64_t time_ns = resolution->broker.tracking->now();
    uint32_t request;
    uint64_t address;
    bool is_by_itself = code == -ETIMEDOUT || code == -EPIPE;
    if (!is_by_itself || !resolver_client_was_parsing(&resolution->client, &request, &address)) {
        log_warning("the resolver %s (%s), and is being replaced", what, strerror(-code));
        return false;
    }
    const struct subject *subject = &resolution->requests[request].subject;
    struct process *process = subject->process;
    struct file *file = subject_file_at(subject, address);
    tenant_charge(process->tenant, BUDGET_FIRST_READS,
                  (int64_t)(code == -EPIPE ? CRASH_COST_NS : HANG_COST_NS));
    if (file) {
        blame_add(&file->blame, time_ns);
        log_warning("the resolver %s on %s, whose frames will have no names for %ju s", what,
                    file->path, (uintmax_t)(file->blame.duration_ns / NS_PER_SEC));
    } else if (process->jit) {
        blame_add(&process->jit->blame, time_ns);
        log_warning("the resolver %s on the JIT map of process %u, which will be skipped for now",
                    what, process->pid);
    }
    return file || process->jit;
}

// The sampled instruction's module and offset need no resolver.
static void do_without_resolver(struct resolution *resolution,
                                const struct resolution_request *request) {
    const struct queued_sample *sample = request->sample;
    struct stack_reply stack = {.truncation = TRUNCATION_OVERLOAD};
    uint32_t row = 0;
    if (sample->user_depth > 0) {
        uint64_t address = *(const uint64_t *)(resolution->arena->data + queued_user_chain(sample));
        chunk_clear(resolution->fallback);
        int added = replies_add_frame(resolution->fallback,
                                      find_origin(&request->subject, address, ""), "");
        row = (uint32_t)MAX(added, 0);
        stack.frames = &row;
        stack.count = added >= 0;
    }
    resolution->listener->on_stack(resolution->listener->context, request, &stack,
                                   resolution->fallback, 0);
}

void resolution_run(struct resolution *resolution, const struct resolution_request *requests,
                    size_t count, const struct resolution_listener *listener) {
    const struct resolution_request *end = requests + count;
    resolution->requests = requests;
    resolution->listener = listener;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && resolution->requests < end; attempt++) {
        if (resolver_client_begin(&resolution->client) < 0)
            break;
        resolution->finished = 0;
        int r = exchange(resolution, (size_t)(end - resolution->requests));
        if (r < 0) {
            resolver_client_replace(&resolution->client, blame(resolution, r));
            resolution->copies.generation++;
            table_clear(&resolution->copies.dropped);
        }
        resolution->requests += resolution->finished;
    }
    for (const struct resolution_request *request = resolution->requests; request < end; request++)
        if (request->sample)
            do_without_resolver(resolution, request);
}

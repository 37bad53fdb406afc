// A host whose CPUs take turns among a few programs. Each program is a fixed call graph that is
// walked at random. The constants are set so that 12,900 samples have about as many frames, stacks,
// addresses and names as were measured under gcc, Python, Redis and SQLite.
#include "tests/synthetic/synthetic.h"

#define CHUNK_SAMPLE_COUNT 32000
#define START_UNIX_NS (1800000000 * NS_PER_SEC)
#define START_MONOTONIC_NS (1000 * NS_PER_SEC)
#define FUNCTIONS_PER_LEVEL 36
#define TRUNK_DEPTH 6
#define KERNEL_DEPTH 6

static const char *const programs[] = {"compiler", "interpreter", "cache",
                                       "database", "packer",      "hog"};
#define HOG (ARRAY_SIZE(programs) - 1)
#define KERNEL ARRAY_SIZE(programs)

struct known_frame {
    uint32_t owner; // A program, or KERNEL.
    uint32_t function;
    uint32_t site;
    uint32_t frame;
};

struct generator {
    uint64_t random;
    struct chunk *chunk;
    struct table frames; // Of the open chunk.
};

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9U;
    return value ^ value >> 32;
}

static uint32_t pick(struct generator *generator, uint32_t limit) {
    return (uint32_t)(mix(++generator->random) % limit);
}

// 0 most often, and each next number less often.
static uint32_t pick_skewed(struct generator *generator, uint32_t percent_to_go_on) {
    uint32_t number = 0;
    while (pick(generator, 100) < percent_to_go_on)
        number++;
    return number;
}

static uint32_t text(struct generator *generator, const char *format, const char *name) {
    CLEANUP(buffer_release) struct buffer out = {0};
    for (const char *at = format; *at; at++)
        buffer_printf(&out, "%.*s", *at == '*' ? 255 : 1, *at == '*' ? name : at);
    check(buffer_status(&out));
    return check(chunk_intern_string(generator->chunk, (char *)out.data));
}

static uint32_t new_frame(struct generator *generator, struct known_frame key) {
    static const char *const verbs[] = {"parse",  "lookup", "insert", "flush",
                                        "expand", "merge",  "scan"};
    static const char *const nouns[] = {"node", "entry", "block", "table", "expression"};
    bool kernel = key.owner == KERNEL;
    const char *owner = kernel ? "kernel" : programs[key.owner];
    char name[96], build_id[48];
    snprintf(name, sizeof name, "%s_%s_%s_%u", owner, verbs[key.function % ARRAY_SIZE(verbs)],
             nouns[key.function % ARRAY_SIZE(nouns)], key.function);
    snprintf(build_id, sizeof build_id, "%040llx", (unsigned long long)mix(key.owner + 1));
    struct chunk_module module = {kernel ? MODULE_KERNEL : MODULE_FILE,
                                  text(generator, kernel ? "[*]" : "/usr/bin/*", owner),
                                  text(generator, "*", build_id)};
    struct chunk_frame frame = {
        .offset = (kernel ? 0 : 0x10000 + key.function * 0x400) +
                  mix(key.site + key.function * 977) % 0x400,
        .module = check(chunk_intern(generator->chunk, CHUNK_MODULES, &module)),
        .name = text(generator, "*", key.function == 0 && !kernel ? "main" : name)};
    return check(chunk_intern(generator->chunk, CHUNK_FRAMES, &frame));
}

static uint32_t push(struct generator *generator, uint32_t stack, struct known_frame key) {
    struct known_frame *known =
        table_row(&generator->frames, check(table_intern(&generator->frames, &key)));
    known->frame = known->frame ?: new_frame(generator, key);
    return check(
        chunk_intern(generator->chunk, CHUNK_STACKS, &(struct chunk_stack){stack, known->frame}));
}

static uint32_t walk(struct generator *generator, uint32_t stack, uint32_t owner, uint32_t trunk,
                     uint32_t depth) {
    uint32_t function = 0;
    for (uint32_t level = 1; level < depth; level++) {
        uint32_t site = level <= trunk ? 0 : pick_skewed(generator, 13);
        stack = push(generator, stack, (struct known_frame){owner, function, site});
        function = level * FUNCTIONS_PER_LEVEL +
                   mix(function * 64 + site + owner * 7919) % FUNCTIONS_PER_LEVEL;
    }
    return push(generator, stack,
                (struct known_frame){owner, function, 64 + pick_skewed(generator, 96)});
}

static void add_sample(struct generator *generator, uint32_t program, uint32_t cpu,
                       uint64_t time_ns) {
    const char *name = programs[program];
    uint32_t pid = 1000 * (program + 1);
    struct chunk_thread thread = {.pid = pid, .tid = pid + cpu, .uid = 100 + program};
    // Strings are the slow part, so a thread's row is remembered as a frame of no program.
    struct known_frame key = {KERNEL + 1, program, cpu};
    struct known_frame *known =
        table_row(&generator->frames, check(table_intern(&generator->frames, &key)));
    if (!known->frame) {
        thread.comm = thread.process = text(generator, "*", name);
        thread.executable = text(generator, "/usr/bin/*", name);
        thread.cgroup = text(generator, "/system.slice/*.service", name);
        thread.unit = text(generator, "*.service", name);
        known->frame = check(chunk_intern(generator->chunk, CHUNK_THREADS, &thread));
    }
    struct chunk_sample sample = {.time_ns = time_ns, .cpu = cpu, .thread = known->frame};
    uint32_t depth = program == HOG ? 4 : TRUNK_DEPTH + 2 + pick(generator, 15);
    sample.stack = walk(generator, 0, program, TRUNK_DEPTH, depth);
    if (pick(generator, 100) < 20)
        sample.stack = walk(generator, sample.stack, KERNEL, 1, 2 + pick(generator, KERNEL_DEPTH));
    check(table_append(&generator->chunk->tables[CHUNK_SAMPLES], &sample));
}

static json_object *make_header(const struct model *model, int64_t end_ns) {
    json_object *header = json_object_new_object(), *event = json_object_new_object();
    json_object *events = json_object_new_array(), *cpus = json_object_new_array();
    for (uint64_t i = 0; i < model->cpus; i++) {
        json_object *cpu = json_object_new_object();
        json_set_int(&cpu, "cpu", (int64_t)i);
        json_set_int(&cpu, "start_ns", START_UNIX_NS);
        json_set_int(&cpu, "end_ns", end_ns);
        json_push(&cpus, cpu);
    }
    json_set_text(&event, "name", "cpu-clock");
    json_set_text(&event, "kind", "cpu");
    json_set_bool(&event, "timed", true);
    json_set(&event, "cpus", cpus);
    json_push(&events, event);
    json_set_text(&header, "program", "synthesize");
    json_set_text(&header, "host", model->host);
    json_set_text(&header, "reason", "synthetic load");
    json_set_int(&header, "cpus", (int64_t)model->cpus);
    json_set_int(&header, "start_ns", START_UNIX_NS);
    json_set_int(&header, "end_ns", end_ns);
    json_set_int(&header, "trigger_ns", end_ns);
    json_set(&header, "events", events);
    return header;
}

json_object *model_generate(const struct model *model, struct buffer *blocks) {
    CLEANUP(chunk_freep) struct chunk *chunk = chunk_new();
    check(chunk ? 0 : -ENOMEM);
    uint64_t period_ns = NS_PER_SEC / model->frequency, ticks = model->samples / model->cpus + 1;
    chunk->stream = (struct chunk_stream){.id = mix(model->seed),
                                          .wall_offset_ns = START_UNIX_NS - START_MONOTONIC_NS,
                                          .period = period_ns,
                                          .kind = STREAM_CPU,
                                          .name = "cpu-clock"};
    struct generator generator = {mix(model->seed), chunk, TABLE_KEYED(struct known_frame, frame)};
    for (uint64_t i = 0; i < model->samples; i++) {
        uint32_t cpu = (uint32_t)(i % model->cpus);
        uint64_t tick = i / model->cpus, turn = tick * period_ns / (30 * NS_PER_MS);
        uint32_t program = (uint32_t)(mix(mix(model->seed + turn * CHUNK_MAX_CPUS) + cpu) % HOG);
        if (model->hog && cpu == 0 && tick * 20 / ticks - 9 < 2)
            program = HOG;
        uint64_t phase_ns = period_ns / model->cpus;
        add_sample(&generator, program, cpu,
                   START_MONOTONIC_NS + tick * period_ns + cpu * phase_ns +
                       pick(&generator, (uint32_t)MIN(phase_ns, 4000) + 1));
        if ((i + 1) % CHUNK_SAMPLE_COUNT == 0 || i + 1 == model->samples) {
            seal(chunk, blocks);
            table_clear(&generator.frames);
        }
    }
    table_release(&generator.frames);
    return make_header(model, (int64_t)(START_UNIX_NS + ticks * period_ns));
}

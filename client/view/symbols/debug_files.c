#include "client/view/symbols/debug_files.h"

#include "client/view/symbols/binary.h"
#include "core/symbols/demangle.h"

// A binary can hold two descriptors, and the usual limit is 1,024.
#define MAX_OPEN_BINARIES 300
#define MISSING_SHOWN 5

struct build {
    char *path;
    struct binary *binary; // NULL until it is needed.
    bool lacks_dwarf;
};

// One of the frames that an address stands for. The strings are those of `debug_files`.
struct step {
    uint32_t name, file, line;
};

struct answer {
    uint64_t build;
    uint64_t offset;
    uint32_t first_step;
    uint32_t step_count;
    uint32_t instruction;
};

struct debug_files {
    struct debug_wishes wishes;
    struct locator locator;
    struct strings build_ids; // Numbered as the builds are.
    struct table builds;
    uint32_t open_count;
    struct table answers;
    struct table steps;
    struct strings strings;
};

struct debug_files *debug_files_new(struct debug_wishes wishes) {
    struct debug_files *files = NEW_ARRAY(struct debug_files, 1);
    *files = (struct debug_files){
        wishes, locator_make(wishes.folders), .builds = TABLE_OF(struct build),
        .answers = TABLE_KEYED(struct answer, first_step), .steps = TABLE_OF(struct step)};
    must(strings_intern(&files->strings, ""));
    return files;
}

static void close_binaries(struct debug_files *files) {
    EACH_ROW (struct build, build, &files->builds)
        binary_free(TAKE(build->binary));
    files->open_count = 0;
}

void debug_files_free(struct debug_files *files) {
    if (!files)
        return;
    close_binaries(files);
    CLEANUP(buffer_release) struct buffer list = {0};
    uint32_t missing = 0;
    EACH_ROW (struct build, build, &files->builds) {
        if (build->lacks_dwarf && missing++ < MISSING_SHOWN)
            buffer_printf(&list, "%s%s", missing > 1 ? ", " : "", path_base(build->path));
        free(build->path);
    }
    if (missing > 0)
        complain(
            "no debug information with the recorded build id for %s%s. Give --debug-dir, or set "
            "DEBUGINFOD_URLS",
            buffer_text(&list), missing > MISSING_SHOWN ? " and others" : "");
    locator_release(&files->locator);
    strings_release(&files->build_ids);
    strings_release(&files->strings);
    table_release(&files->builds);
    table_release(&files->answers);
    table_release(&files->steps);
    free(files);
}

static bool wants_dwarf(const struct debug_files *files) {
    return files->wishes.lines || files->wishes.inline_calls;
}

// The number of a module's build, or -ENOENT if it has no build id.
static int find_build(struct debug_files *files, const struct chunk *chunk, uint32_t module) {
    const struct chunk_module *row = &chunk_modules(chunk)[module];
    if (row->kind != MODULE_FILE || row->build_id == 0)
        return -ENOENT;
    uint32_t number = must(strings_intern(&files->build_ids, chunk_string(chunk, row->build_id)));
    struct build *build = table_reach(&files->builds, number);
    build->path = build->path ?: must_have(strdup(chunk_string(chunk, row->path)));
    return (int)number;
}

static struct binary *open_build(struct debug_files *files, uint32_t number) {
    struct build *build = table_row(&files->builds, number);
    if (build->binary)
        return build->binary;
    if (files->open_count >= MAX_OPEN_BINARIES)
        close_binaries(files);
    build->binary = binary_new(&files->locator, strings_get(&files->build_ids, number), build->path,
                               wants_dwarf(files));
    build->lacks_dwarf = wants_dwarf(files) && !build->binary->has_dwarf && *build->path != '[';
    files->open_count += build->binary->segments.count > 0 || files->wishes.instructions;
    return build->binary;
}

static void look_up(struct debug_files *files, struct answer *answer) {
    struct source_place places[MAX_INLINE_DEPTH];
    uint32_t count =
        binary_find(open_build(files, (uint32_t)answer->build), answer->offset, places);
    if (count > 1 && !files->wishes.inline_calls) {
        places[0] = (struct source_place){places[0].function, places[count - 1].file,
                                          places[count - 1].line};
        count = 1;
    }
    answer->first_step = files->steps.count;
    answer->step_count = count;
    for (uint32_t i = 0; i < count; i++) {
        struct demangled plain;
        struct step step = {
            must(strings_intern(&files->strings, demangle(places[i].function ?: "", &plain))),
            must(strings_intern(&files->strings, places[i].file ?: "")),
            places[i].file ? places[i].line : 0};
        must(table_append(&files->steps, &step));
    }
}

static struct answer *ask(struct debug_files *files, uint32_t build, uint64_t offset) {
    uint32_t known = files->answers.count;
    struct answer *answer = table_upsert(&files->answers, &(struct answer){build, offset});
    if (files->answers.count > known)
        look_up(files, answer);
    return answer;
}

// The frames that were inlined into a frame are rows first to first + count - 1.
struct expansion {
    uint32_t first, count;
};

static void expand_stacks(struct chunk *chunk, const struct expansion *expansions) {
    uint32_t count = chunk_count(chunk, CHUNK_STACKS);
    CLEANUP(table_release) struct table old = chunk->tables[CHUNK_STACKS];
    CLEANUP(freep)
    uint32_t *numbers = NEW_ARRAY(uint32_t, count), *depths = NEW_ARRAY(uint32_t, count);
    struct table *stacks = &chunk->tables[CHUNK_STACKS];
    *stacks = TABLE_OF(struct chunk_stack);
    must(table_extend(stacks, 1));
    for (uint32_t i = 1; i < count; i++) {
        struct chunk_stack row = *(struct chunk_stack *)table_row(&old, i);
        struct expansion inlined = expansions[row.frame];
        numbers[i] = numbers[row.parent];
        depths[i] = depths[row.parent];
        // A stack that grows past the limit ends there.
        for (uint32_t j = 0; j <= inlined.count && depths[i] < CHUNK_MAX_DEPTH; j++, depths[i]++)
            numbers[i] = must(table_append(
                stacks,
                &(struct chunk_stack){numbers[i], j == 0 ? row.frame : inlined.first + j - 1}));
    }
    EACH_ROW (struct chunk_sample, sample, &chunk->tables[CHUNK_SAMPLES])
        sample->stack = numbers[sample->stack];
}

static void apply_answer(struct debug_files *files, struct slice *slice, uint32_t frame,
                         const struct answer *answer) {
    struct chunk *chunk = slice->chunk;
    for (uint32_t i = 0; i < answer->step_count; i++) {
        const struct step *step = table_row(&files->steps, answer->first_step + i);
        if (i > 0) {
            struct chunk_frame inlined = {answer->offset, chunk_frames(chunk)[frame].module};
            frame = must(table_append(&chunk->tables[CHUNK_FRAMES], &inlined));
        }
        if (chunk_frames(chunk)[frame].name == 0)
            chunk_frames(chunk)[frame].name =
                must(chunk_intern_string(chunk, strings_get(&files->strings, step->name)));
        if (files->wishes.lines || i > 0)
            *(struct location *)table_reach(&slice->locations, frame) = (struct location){
                must(chunk_intern_string(chunk, strings_get(&files->strings, step->file))),
                step->line, i > 0};
    }
}

static bool *find_used_frames(const struct slice *slice) {
    const struct chunk_stack *stacks = chunk_stacks(slice->chunk);
    bool *used = NEW_ARRAY(bool, chunk_count(slice->chunk, CHUNK_FRAMES));
    CLEANUP(freep) bool *seen = NEW_ARRAY(bool, chunk_count(slice->chunk, CHUNK_STACKS));
    EACH_SAMPLE (sample, slice)
        for (uint32_t stack = sample->stack; !seen[stack]; stack = stacks[stack].parent)
            seen[stack] = used[stacks[stack].frame] = true;
    return used;
}

static void name_frames(void *context, struct slice *slice, bool thinned) {
    struct debug_files *files = context;
    CLEANUP(freep) bool *used = thinned ? find_used_frames(slice) : NULL;
    struct chunk *chunk = slice->chunk;
    bool every_frame = wants_dwarf(files);
    uint32_t count = chunk_count(chunk, CHUNK_FRAMES), module = 0;
    CLEANUP(freep)
    struct expansion *expansions =
        NEW_ARRAY(struct expansion, files->wishes.inline_calls ? count : 0);
    int build = -ENOENT;
    for (uint32_t i = 1; i < count; i++) {
        struct chunk_frame frame = chunk_frames(chunk)[i];
        if ((frame.name && !every_frame) || (used && !used[i]))
            continue;
        if (frame.module != module) {
            module = frame.module;
            build = find_build(files, chunk, module);
            const struct binary *binary = build >= 0 ? open_build(files, (uint32_t)build) : NULL;
            if (binary && binary->symbols.count == 0 && !binary->has_dwarf)
                build = -ENOENT;
        }
        if (build < 0)
            continue;
        uint32_t first = chunk_count(chunk, CHUNK_FRAMES);
        apply_answer(files, slice, i, ask(files, (uint32_t)build, frame.offset));
        if (files->wishes.inline_calls)
            expansions[i] = (struct expansion){first, chunk_count(chunk, CHUNK_FRAMES) - first};
    }
    if (chunk_count(chunk, CHUNK_FRAMES) > count)
        expand_stacks(chunk, expansions);
}

struct frame_namer debug_files_namer(struct debug_files *files) {
    return (struct frame_namer){.apply = name_frames, .context = files};
}

bool debug_files_put_instruction(struct debug_files *files, const struct slice *slice,
                                 uint32_t frame, struct buffer *out) {
    const struct chunk_frame *row = &chunk_frames(slice->chunk)[frame];
    int build = find_build(files, slice->chunk, row->module);
    if (build < 0)
        return false;
    struct answer *answer = ask(files, (uint32_t)build, row->offset);
    if (answer->instruction == 0) {
        CLEANUP(buffer_release) struct buffer text = {0};
        binary_put_instruction(open_build(files, (uint32_t)build), &files->locator,
                               strings_get(&files->build_ids, (uint32_t)build),
                               slice_frame(slice, frame).module, row->offset, &text);
        answer->instruction = must(strings_intern(&files->strings, buffer_text(&text)));
    }
    buffer_put_text(out, strings_get(&files->strings, answer->instruction));
    return answer->instruction != 0;
}

#include "core/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

struct sink {
    struct demangled *out;
    size_t size;
    jmp_buf full;
};

static void append(const char *text, size_t length, void *context) {
    struct sink *sink = context;
    size_t taken = MIN(length, sizeof sink->out->text - 1 - sink->size);
    memcpy(sink->out->text + sink->size, text, taken);
    sink->size += taken;
    sink->out->text[sink->size] = 0;
    // A short name can expand exponentially, and the demanglers have no other way to be stopped.
    if (taken < length)
        longjmp(sink->full, 1);
}

static bool try_demanglers(const char *name, struct sink *sink) {
    // Rust's older scheme is a subset of C++'s, so it goes first.
    if (rust_demangle_callback(name, DMGL_NO_OPTS, append, sink) && sink->size > 0)
        return true;
    sink->size = 0;
    return cplus_demangle_v3_callback(name, DMGL_ANSI, append, sink) && sink->size > 0;
}

static bool fill(const char *name, struct sink *sink) {
    if (setjmp(sink->full))
        return true;
    return try_demanglers(name, sink);
}

const char *demangle(const char *name, struct demangled *out) {
    bool is_mangled = name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
    return is_mangled && fill(name, &(struct sink){.out = out}) ? out->text : name;
}

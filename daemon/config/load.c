#include "daemon/config/load.h"

#include "core/base/text.h"
#include "daemon/config/keys.h"

#include <dirent.h>
#include <fcntl.h>
#include <ini.h>
#include <pthread.h>

#define MAX_FILE_BYTES MIB
#define MAX_LINE_BYTES 8192

struct parser {
    struct config *config;
    const char *path;
    char *rest; // The lines that inih has not had yet.
    int line;
    int status;
    struct error *error;
};

// Hands inih one line at a time, which is how its handler comes to know the line's number.
static char *read_line(char *out, int size, void *context) {
    struct parser *parser = context;
    char *line = parser->status == 0 ? strsep(&parser->rest, "\n") : NULL;
    if (!line)
        return NULL;
    parser->line++;
    if (snprintf(out, (size_t)size, "%s", line) < size - 1)
        return out;
    parser->status =
        error_set(parser->error, -EINVAL, "the line is longer than %d bytes", size - 2);
    return NULL;
}

static int set_trimmed(struct config *config, const char *section, const char *key,
                       const char *value, const char *origin, struct error *error) {
    CLEANUP(freep)
    char *section_copy = strdup(section), *key_copy = strdup(key), *value_copy = strdup(value);
    if (!section_copy || !key_copy || !value_copy)
        return error_set(error, -ENOMEM, "out of memory");
    if (!*text_trim(section_copy))
        return error_set(error, -EINVAL, "%s= needs a section above it, such as [Recorder]", key);
    return config_set(config, text_trim(section_copy), text_trim(key_copy),
                      text_unquote(value_copy), origin, error);
}

static int handle_line(void *context, const char *section, const char *key, const char *value) {
    struct parser *parser = context;
    char origin[PATH_MAX];
    snprintf(origin, sizeof origin, "%s:%d", parser->path, parser->line);
    parser->status = set_trimmed(parser->config, section, key, value, origin, parser->error);
    return parser->status == 0;
}

// inih's options are global, so they are set only once.
static void set_ini_options(void) {
    static char comment_starts[] = ";#";
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = comment_starts;
    ini_max_line = MAX_LINE_BYTES;
}

// For a file whose lines end in a carriage return alone.
static void mend_line_ends(char *text) {
    if (strchr(text, '\n'))
        return;
    for (char *at = text; *at; at++)
        if (*at == '\r')
            *at = '\n';
}

static int load_file(struct config *config, const char *path, bool must_exist,
                     struct error *error) {
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = buffer_read_file(&text, AT_FDCWD, path, MAX_FILE_BYTES);
    if (r == -ENOENT && !must_exist)
        return 0;
    if (r < 0)
        return error_set(error, r, "%s: %s", path,
                         r == -EFBIG ? "larger than 1 MiB" : strerror(-r));
    if (strlen((char *)text.data) != text.size)
        return error_set(error, -EINVAL, "%s: holds NUL bytes, as UTF-16 does. Save it as UTF-8",
                         path);
    mend_line_ends((char *)text.data);

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_ini_options);
    struct parser parser = {
        .config = config, .path = path, .rest = (char *)text.data, .error = error};
    r = ini_parse_stream(read_line, &parser, handle_line, &parser);
    if (r != 0 && parser.status == 0)
        parser.status =
            error_set(error, -EINVAL, "write [Section] or Key=Value, or start a comment with #");
    if (parser.status < 0)
        return error_set(error, parser.status, "%s:%d: %s", path, parser.line, error->text);
    return 0;
}

static int is_drop_in(const struct dirent *entry) {
    return entry->d_name[0] != '.' && ends_with(entry->d_name, ".conf");
}

static int load_drop_ins(struct config *config, const char *main_path, struct error *error) {
    char folder[PATH_MAX], path[PATH_MAX + NAME_MAX + 1];
    CLEANUP(freep) struct dirent **entries = NULL;
    snprintf(folder, sizeof folder, "%s.d", main_path);
    int count = scandir(folder, &entries, is_drop_in, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        return error_set(error, last_error(), "%s: %m", folder);
    int r = 0;
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        if (r == 0)
            r = load_file(config, path, true, error);
        free(entries[i]);
    }
    return r;
}

static int apply_override(struct config *config, const char *text, struct error *error) {
    CLEANUP(freep) char *copy = strdup(text);
    if (!copy)
        return error_set(error, -ENOMEM, "out of memory");
    char *value = copy;
    char *section = strsep(&value, "=");
    char *dot = strrchr(section, '.');
    if (!value || !dot)
        return error_set(error, -EINVAL,
                         "--set %s: write Section.Key=VALUE, such as Recorder.Frequency=99", text);
    *dot = 0;
    int r = set_trimmed(config, section, dot + 1, value, "--set", error);
    return r < 0 ? error_set(error, r, "--set %.200s: %s", text, error->text) : 0;
}

static int set_directory(struct config *config, const char *directory, struct error *error) {
    CLEANUP(buffer_release) struct buffer path = {0};
    CLEANUP(freep) char *here = *directory == '/' ? NULL : get_current_dir_name();
    if (here)
        buffer_printf(&path, "%s/", here);
    buffer_printf(&path, "%s", directory);
    if (path.failed)
        return error_set(error, -ENOMEM, "out of memory");
    return config_set(config, "Snapshots", "Directory", (char *)path.data, "--snapshot-dir", error);
}

static int read_sources(struct config *config, const struct config_sources *sources,
                        struct error *error) {
    const char *path = config_main_path(sources);
    bool must_exist = sources->path != NULL;
    int r = load_file(config, path, must_exist, error);
    if (r < 0)
        return r;
    r = load_drop_ins(config, path, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < sources->override_count; i++) {
        r = apply_override(config, sources->overrides[i], error);
        if (r < 0)
            return r;
    }
    return sources->directory ? set_directory(config, sources->directory, error) : 0;
}

int config_load(const struct config_sources *sources, struct config **result, struct error *error) {
    CLEANUP(freep) struct config *config = calloc(1, sizeof *config);
    if (!config)
        return error_set(error, -ENOMEM, "out of memory");
    config_set_defaults(config);
    int r = read_sources(config, sources, error);
    if (r < 0)
        return r;
    r = config_finish(config, error);
    if (r < 0)
        return r;
    *result = TAKE(config);
    return 0;
}

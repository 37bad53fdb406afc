// Where settings come from: INI files and the command line.
#include "daemon/config/config.h"

#include "core/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <ini.h>

#define MAX_FILE_BYTES MIB
#define MAX_LINE_BYTES 8192

struct parsing {
    struct config *config;
    const char *path;
    char *rest;
    int line;
    int status;
    struct error *error;
};

// Hands inih one line at a time, which is how its handler comes to know the line's number.
static char *read_line(char *out, int size, void *context) {
    struct parsing *parsing = context;
    char *line = parsing->status == 0 ? strsep(&parsing->rest, "\n") : NULL;
    if (!line)
        return NULL;
    parsing->line++;
    if (snprintf(out, (size_t)size, "%s", line) < size - 1)
        return out;
    parsing->status =
        error_set(parsing->error, -EINVAL, "the line is longer than %d bytes", size - 2);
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
    struct parsing *parsing = context;
    char origin[PATH_MAX];
    snprintf(origin, sizeof origin, "%s:%d", parsing->path, parsing->line);
    parsing->status = set_trimmed(parsing->config, section, key, value, origin, parsing->error);
    return parsing->status == 0;
}

static int load_file(struct config *config, const char *path, bool must_exist,
                     struct error *error) {
    CLEANUP(buffer_release) struct buffer text = {0};
    char comment_starts[] = ";#";
    int r = buffer_read_file(&text, AT_FDCWD, path, MAX_FILE_BYTES);
    if (r == -ENOENT && !must_exist)
        return 0;
    if (r < 0)
        return error_set(error, r, "%s: %s", path,
                         r == -EFBIG ? "larger than 1 MiB" : strerror(-r));
    if (strlen((char *)text.data) != text.size)
        return error_set(error, -EINVAL, "%s: holds NUL bytes, as UTF-16 does. Save it as UTF-8",
                         path);
    if (!strchr((char *)text.data, '\n'))
        for (char *at = (char *)text.data; (at = strchr(at, '\r'));)
            *at = '\n';

    struct parsing parsing = {config, path, (char *)text.data, .error = error};
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = comment_starts;
    ini_max_line = MAX_LINE_BYTES;
    r = ini_parse_stream(read_line, &parsing, handle_line, &parsing);
    ini_inline_comment_prefixes = NULL;
    if (r != 0 && parsing.status == 0)
        parsing.status =
            error_set(error, -EINVAL, "write [Section] or Key=Value, or start a comment with #");
    if (parsing.status < 0)
        return error_set(error, parsing.status, "%s:%d: %s", path, parsing.line, error->text);
    return 0;
}

static int is_drop_in(const struct dirent *entry) {
    return entry->d_name[0] != '.' && ends_with(entry->d_name, ".conf");
}

static int load_drop_ins(struct config *config, const char *main_path, struct error *error) {
    char folder[PATH_MAX], path[PATH_MAX + NAME_MAX + 1];
    CLEANUP(freep) struct dirent **entries = NULL;
    snprintf(folder, sizeof folder, "%s.d", main_path);
    int count = scandir(folder, &entries, is_drop_in, alphasort), r = 0;
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        return error_set(error, last_error(), "%s: %m", folder);
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        r = r ?: load_file(config, path, true, error);
        free(entries[i]);
    }
    return r;
}

static int apply_override(struct config *config, const char *text, struct error *error) {
    CLEANUP(freep) char *copy = strdup(text);
    if (!copy)
        return error_set(error, -ENOMEM, "out of memory");
    char *value = copy, *section = strsep(&value, "="), *dot = strrchr(section, '.');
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
    buffer_printf(&path, "%s%s%s", here ?: "", here ? "/" : "", directory);
    if (path.failed)
        return error_set(error, -ENOMEM, "out of memory");
    return config_set(config, "Snapshots", "Directory", (char *)path.data, "--snapshot-dir", error);
}

int config_load(const struct config_sources *sources, struct config **result, struct error *error) {
    CLEANUP(freep) struct config *config = calloc(1, sizeof *config);
    if (!config)
        return error_set(error, -ENOMEM, "out of memory");
    config_set_defaults(config);
    const char *path = sources->path ?: CONFIG_DEFAULT_PATH;
    int r = load_file(config, path, sources->path, error) ?: load_drop_ins(config, path, error);
    for (size_t i = 0; i < sources->override_count && r == 0; i++)
        r = apply_override(config, sources->overrides[i], error);
    if (r == 0 && sources->directory)
        r = set_directory(config, sources->directory, error);
    r = r ?: config_finish(config, error);
    if (r == 0)
        *result = TAKE(config);
    return r;
}

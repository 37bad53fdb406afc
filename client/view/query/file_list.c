#include "client/view/query/file_list.h"

#include "core/format/snapshot.h"

#include <dirent.h>
#include <sys/stat.h>

static void add_file(struct table *files, const char *path, bool is_from_folder) {
    struct listed_file file = {.path = must_have(strdup(path)), .is_from_folder = is_from_folder};
    must(table_append(files, &file));
}

static int is_snapshot_name(const struct dirent *entry) {
    return entry->d_name[0] != '.' && ends_with(entry->d_name, SNAPSHOT_SUFFIX);
}

static void add_folder_entry(struct table *files, const char *folder, const char *name) {
    CLEANUP(buffer_release) struct buffer path = {0};
    buffer_printf(&path, "%s/%s", folder, name);
    struct stat status;
    if (stat(buffer_text(&path), &status) == 0 && !S_ISREG(status.st_mode))
        complain("%s: not a regular file. Passing over it", buffer_text(&path));
    else
        add_file(files, buffer_text(&path), true);
}

struct table file_list_make(char *const *paths, size_t count) {
    struct table files = TABLE_OF(struct listed_file);
    for (size_t i = 0; i < count; i++) {
        CLEANUP(freep) struct dirent **entries = NULL;
        uint32_t known = files.count;
        int found = scandir(paths[i], &entries, is_snapshot_name, alphasort);
        if (found < 0)
            add_file(&files, paths[i], false);
        for (int j = 0; j < found; j++) {
            add_folder_entry(&files, paths[i], entries[j]->d_name);
            free(entries[j]);
        }
        if (files.count == known)
            die(EXIT_FAILURE, "%s: this folder holds no *%s file", paths[i], SNAPSHOT_SUFFIX);
    }
    return files;
}

void file_list_release(struct table *files) {
    EACH_ROW (struct listed_file, file, files)
        free((char *)file->path);
    table_release(files);
}

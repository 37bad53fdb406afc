// profview reads snapshots. It needs no privilege, no daemon and none of the recorded binaries.
#include "client/view/cli/output.h"
#include "client/view/commands/commands.h"

#include <locale.h>
#include <malloc.h>
#include <sys/stat.h>

// `-o *.profsnap`, with the page's name forgotten, must not cost a snapshot.
static void refuse_to_replace_snapshot(const char *path) {
    struct stat status;
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    CLEANUP(archive_release) struct archive archive = archive_make();
    struct error error;
    archive.quiet = true;
    if (ends_with(path, SNAPSHOT_SUFFIX) ||
        archive_add(&archive, (struct listed_file){.path = path}, &error) == 0)
        die(EXIT_USAGE, "%s is a snapshot, and -o would replace it. Name another file", path);
}

static int run(const struct options *options) {
    static void (*const commands[COMMAND_COUNT])(struct request *) = {
        [COMMAND_REPORT] = command_report,   [COMMAND_INFO] = command_info,
        [COMMAND_SCRIPT] = command_script,   [COMMAND_EXPORT] = command_export,
        [COMMAND_HTML] = command_html,       [COMMAND_BROWSE] = command_browse,
        [COMMAND_SAMPLES] = command_samples, [COMMAND_WAITS] = command_waits,
    };
    if (options->command == COMMAND_VERIFY)
        return command_verify(options);
    if (options->command == COMMAND_DIFF)
        return command_diff(options);

    CLEANUP(request_release) struct request request = {0};
    request_open(&request, options, options->files, options->file_count);
    commands[options->command](&request);
    fflush(stdout); // Before any closing remark on standard error.
    return request.query.archive.refused > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    struct options options;
    setlocale(LC_CTYPE, "");
    tzset();
    // Each chunk frees what the next one needs. Giving it back in between costs a fifth of the
    // time.
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 32 * MIB);
    options_parse(&options, argc, argv);
    refuse_to_replace_snapshot(options.output);
    output_prepare(options.output, !options.no_pager);
    int status = run(&options);
    output_finish();
    return status;
}

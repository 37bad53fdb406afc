// `profview report`: chooses among the first screen, a tree and a table, and prints the table.
#include "client/view/cli/output.h"
#include "client/view/commands/call_tree.h"
#include "client/view/commands/first_screen.h"
#include "client/view/commands/gaps.h"
#include "client/view/commands/rows.h"

#define DEFAULT_QUANTUM_NS (100 * NS_PER_MS)

static double min_share(const struct options *options, double usual_percent) {
    if (!options->min_percent)
        return usual_percent / 100;
    char *end;
    double percent = strtod(options->min_percent, &end);
    if (end == options->min_percent || (*end && !streq(end, "%")) ||
        !(percent >= 0 && percent <= 100))
        die(EXIT_USAGE, "--min-percent takes a number from 0 to 100, not '%s'",
            options->min_percent);
    return percent / 100;
}

static struct key_list table_keys(const struct options *options) {
    struct key_list keys = {0};
    if (options->quantum_ns > 0 && !keys_have(&options->sort, KEY_TIME))
        keys.keys[keys.count++] = KEY_TIME;
    for (uint32_t i = 0; i < options->sort.count; i++)
        keys.keys[keys.count++] = options->sort.keys[i];
    if (options->sort.count == 0)
        keys_parse("process,symbol", &keys);
    return keys;
}

// With time as a key, the limit is on each step's rows.
static void print_table(struct request *request) {
    const struct options *options = request->options;
    const struct key_list keys = table_keys(options);
    double least_share = min_share(options, 0);
    CLEANUP(tally_release)
    struct tally tally = tally_make(&keys, options->quantum_ns ?: DEFAULT_QUANTUM_NS, true);
    tally_scan(&tally, &request->query, &request->filter);
    tally_sort(&tally, options->total);
    if (tally.samples == 0)
        request_warn_empty(request);

    CLEANUP(grid_release) struct grid grid = {0};
    CLEANUP(buffer_release) struct buffer out = {0};
    rows_add_columns(request, &tally, &grid);
    output_begin();
    if (options->json)
        printf("{\"samples\":%" PRIu64 ",\"%s\":%" PRIu64 ",\"rows\":[", tally.samples,
               request_weight_key(request), tally.weight);
    uint64_t shown = 0, in_step = 0;
    int64_t step_ns = 0;
    EACH_ROW (struct tally_row, row, &tally.rows) {
        in_step = tally_number(&tally, row, KEY_TIME) == step_ns ? in_step + 1 : 1;
        step_ns = tally_number(&tally, row, KEY_TIME);
        // In a timeline, each step's callers would bury what ran in it.
        bool only_calls =
            row->sums.self_samples == 0 && !options->total && keys_have(&keys, KEY_TIME);
        if (in_step > (options->limit ?: NO_LIMIT) || only_calls ||
            ratio(options->total ? row->sums.total : row->sums.self, tally.weight) < least_share)
            continue;
        if (options->json) {
            CLEANUP(json_object_putp) json_object *object = rows_json(request, &tally, row);
            buffer_printf(&out, "%s%s", shown++ > 0 ? "," : "",
                          (char *)must_have((void *)json_serialize(object)));
            print_buffer(&out);
        } else {
            rows_add_cells(request, &tally, row, &grid);
        }
    }
    if (options->json)
        puts("]}");
    else if (tally.samples > 0)
        grid_print(&grid, 0, output_cut_columns());
}

void command_report(struct request *request) {
    const struct options *options = request->options;
    bool wants_table =
        options->sort.count || options->quantum_ns || options->total || options->limit;
    bool wants_tree = options->callers || options->callees;
    if (options->callers + options->callees + wants_table > 1)
        die(EXIT_USAGE,
            "ask for one of --callers, --callees and a table (--sort, --total, --limit)");
    // The first screen is about what ran, and has its own part on waits.
    wants_table |= options->min_percent || request->event.kind > STREAM_EVENT;
    if (!wants_tree && !wants_table) {
        first_screen_print(request);
        return;
    }
    if (wants_tree)
        call_tree_print(request, options->callers, min_share(options, 1));
    else
        print_table(request);
    gaps_warn(request, &request->filter);
}

#include "client/view/commands/rows.h"

#include "client/view/cli/clock.h"

#include <ctype.h>

void rows_add_key_columns(const struct key_list *keys, struct grid *grid) {
    for (uint32_t i = 0; i < keys->count; i++) {
        enum key key = keys->keys[i];
        char heading[16];
        snprintf(heading, sizeof heading, "%s%s", key_is_number(key) && key != KEY_TIME ? ">" : "",
                 key_name(key));
        for (char *at = heading; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        grid_columns(grid, heading);
    }
}

void rows_add_key_cells(const struct request *request, const struct tally *tally,
                        const struct tally_row *row, struct grid *grid) {
    CLEANUP(buffer_release) struct buffer text = {0};
    for (uint32_t i = 0; i < tally->keys.count; i++) {
        enum key key = tally->keys.keys[i];
        int64_t time_ns = tally_number(tally, row, KEY_TIME);
        int decimals = tally->quantum_ns % NS_PER_US ? 9 : tally->quantum_ns % NS_PER_MS ? 6 : 3;
        if (key != KEY_TIME)
            grid_cell(grid, "%s", *tally_text(tally, row, key, &text) ? buffer_text(&text) : "-");
        else if (time_ns == TALLY_UNTIMED)
            grid_cell(grid, "untimed");
        else
            grid_cell(grid, "%s",
                      clock_time(time_ns, options_decimals(request->options, decimals)).text);
    }
}

void rows_set_keys(const struct tally *tally, const struct tally_row *row, json_object **object) {
    CLEANUP(buffer_release) struct buffer text = {0};
    for (uint32_t i = 0; i < tally->keys.count; i++) {
        enum key key = tally->keys.keys[i];
        const char *name = key == KEY_TIME ? "time_ns" : key_name(key);
        if (!key_is_number(key))
            json_set_text(object, name, tally_text(tally, row, key, &text));
        else if (tally_number(tally, row, key) == TALLY_UNTIMED)
            json_set_null(object, name);
        else
            json_set_int(object, name, tally_number(tally, row, key));
    }
}

void rows_add_columns(const struct request *request, const struct tally *tally, struct grid *grid) {
    grid_columns(grid, keys_have_frames(&tally->keys) ? ">SELF|>TOTAL" : ">SHARE");
    grid_columns(grid, request_weight_heading(request));
    grid_columns(grid, request->event.kind == STREAM_WAITS ? ">WAITS" : ">SAMPLES");
    rows_add_key_columns(&tally->keys, grid);
}

void rows_add_cells(const struct request *request, const struct tally *tally,
                    const struct tally_row *row, struct grid *grid) {
    bool total = request->options->total;
    grid_cell(grid, "%.1f%%", 100 * ratio(row->sums.self, tally->weight));
    if (keys_have_frames(&tally->keys))
        grid_cell(grid, "%.1f%%", 100 * ratio(row->sums.total, tally->weight));
    grid_cell(grid, "%s", request_weight(request, total ? row->sums.total : row->sums.self).text);
    grid_cell(grid, "%" PRIu64, total ? row->sums.total_samples : row->sums.self_samples);
    rows_add_key_cells(request, tally, row, grid);
}

json_object *rows_json(const struct request *request, const struct tally *tally,
                       const struct tally_row *row) {
    json_object *object = json_object_new_object();
    rows_set_keys(tally, row, &object);
    json_set_int(&object, "samples", (int64_t)row->sums.self_samples);
    json_set_int(&object, "total_samples", (int64_t)row->sums.total_samples);
    json_set_int(&object, request_weight_key(request), (int64_t)row->sums.self);
    json_set_real(&object, "self_share", ratio(row->sums.self, tally->weight));
    json_set_real(&object, "total_share", ratio(row->sums.total, tally->weight));
    return object;
}

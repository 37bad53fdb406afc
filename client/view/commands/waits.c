// `profview waits`: long waits in groups, or one by one.
#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"
#include "client/view/commands/phrases.h"

// Groups of each rank, unless --limit says otherwise.
static const uint32_t groups_shown[] = {30, 10, 10};

static void print_groups(const struct request *request, const struct waits *waits) {
    static const char *const titles[] = {
        "Stalls: unlike their thread's other waits, and held up by something",
        "One-off sleeps: unlike them too, but waiting for work, a child or a timer",
        "Routine: as these threads usually wait"};
    const struct wait_group *groups = waits->groups.rows;
    for (uint32_t first = 0, end = 0; first < waits->groups.count; first = end) {
        uint32_t rank = groups[first].rank;
        while (end < waits->groups.count && groups[end].rank == rank)
            end++;
        uint32_t shown = (uint32_t)MIN(end - first, request->options->limit ?: groups_shown[rank]);
        if (first > 0)
            print("\n");
        print_styled(STYLE_HEADING, "%s (%" PRIu64 ")\n", titles[rank], waits->counts[rank]);
        for (uint32_t i = first; i < first + shown; i++)
            print_wait_group(request, &waits->catalog, &groups[i], rank == WAIT_RANK_STALL ? 8 : 2);
        if (first + shown < end)
            print_styled(STYLE_DIM, "  and %u more groups, which --limit 0 shows\n",
                         end - first - shown);
    }
}

static void explain_absence(const struct request *request) {
    EACH_ROW (struct source, source, &request->query.archive.sources)
        if (source->waits_off) {
            complain("%s: waits were not recorded: %s", source->path, source->waits_off);
            return;
        }
    complain(filter_is_narrow(&request->filter) ? "no wait matches the filters"
                                                : "no long wait was recorded");
}

void command_waits(struct request *request) {
    const struct options *options = request->options;
    CLEANUP(waits_release)
    struct waits waits =
        waits_read(&request->query, &request->filter, options->list || options->json);
    CLEANUP(notes_release)
    struct notes notes = notes_read(&request->query, &request->filter, NOTES_OF_EVENTS, ALL_HOSTS);
    if (waits.groups.count + waits.list.count == 0)
        explain_absence(request);
    output_begin();
    print_groups(request, &waits);
    for (uint32_t i = 0; i < MIN(waits.list.count, options->limit ?: NO_LIMIT); i++) {
        const struct wait *wait = table_row(&waits.list, i);
        if (options->json)
            print_json(wait_json(&waits.catalog, wait));
        else
            print_wait_group(request, &waits.catalog, &(struct wait_group){.longest = *wait}, 0);
    }
    uint64_t left_out = notes_lost(&notes, LOSS_OF_WAITS);
    if (left_out > 0 && !options->json)
        print("The recorder left out %" PRIu64 " more. `profview info --json` gives the causes.\n",
              left_out);
    const struct filter of_waits = filter_for_kind(&request->filter, STREAM_WAITS);
    gaps_warn(request, &of_waits);
}

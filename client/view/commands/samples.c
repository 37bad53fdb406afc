// `profview samples`: a few samples, chosen at random.
#include "client/view/cli/clock.h"
#include "client/view/cli/output.h"
#include "client/view/commands/gaps.h"
#include "client/view/commands/picks.h"

#define DEFAULT_COUNT 10

void command_samples(struct request *request) {
    CLEANUP(picks_release)
    struct picks picks =
        picks_choose(request, &request->filter, request->options->limit ?: DEFAULT_COUNT);
    gaps_warn(request, &request->filter);
    if (picks.offered == 0) {
        request_warn_empty(request);
        return;
    }
    output_begin();
    if (request->options->json) {
        EACH_ROW (struct pick, pick, &picks.rows)
            fputs(pick->json, stdout);
        return;
    }
    CLEANUP(grid_release) struct grid grid = {0};
    picks_to_grid(request, &picks, &grid);
    grid_print(&grid, 0, output_cut_columns());
    const struct pick *first = picks.rows.rows;
    print_styled(STYLE_DIM, "%u of %" PRIu64 " sample%s%s.\n", picks.rows.count, picks.offered,
                 plural(picks.offered),
                 picks.rows.count < picks.offered ? ", chosen at random" : "");
    if (!first->untimed)
        print_styled(STYLE_DIM, "Next: profview script --around %s --tid %u --context cpu %s\n",
                     clock_time(first->anchor.time_ns, 6).text, first->anchor.tid,
                     request_file_word(request));
}

// evaluator MILLISECONDS: computes at the end of deep stacks that never repeat, as a recursive
// evaluator of a large tree does.
#include "harm.h"

#define DEPTH 1800 // At 16 bytes a frame, that fits the default StackBytes=.
#define KINDS 16

static void (*const nodes[KINDS])(int depth);
static uint64_t random_state;

#define NODE(name)                                                                                 \
    FRAME static void name(int depth) {                                                            \
        if (depth > 0)                                                                             \
            nodes[next_random(&random_state) % KINDS](depth - 1);                                  \
        else                                                                                       \
            spin_rounds(200000);                                                                   \
    }
#define FOUR_NODES(name) NODE(name##_0) NODE(name##_1) NODE(name##_2) NODE(name##_3)
#define FOUR_NAMES(name) name##_0, name##_1, name##_2, name##_3

FOUR_NODES(sum)
FOUR_NODES(product)
FOUR_NODES(call)
FOUR_NODES(branch)

static void (*const nodes[KINDS])(int depth) = {FOUR_NAMES(sum), FOUR_NAMES(product),
                                                FOUR_NAMES(call), FOUR_NAMES(branch)};

int main(int argc, char **argv) {
    require(argc == 2, "usage");
    while (thread_time_us() < number(argv[1]) * 1000)
        nodes[0](DEPTH);
    say_ready();
    for (;;)
        nodes[0](DEPTH);
}

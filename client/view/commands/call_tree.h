// `report --callees` and `--callers`.
#pragma once

#include "client/view/commands/commands.h"

// Branches below MIN_SHARE of all the samples are left out.
void call_tree_print(struct request *request, bool callers, double min_share);

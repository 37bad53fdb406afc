// Writers for other tools' formats. Each writes to standard output.
#pragma once

#include "client/view/commands/commands.h"

void export_folded(struct request *request);
void export_pprof(struct request *request);
void export_perf(struct request *request);
void export_firefox(struct request *request);
void export_trace(struct request *request);

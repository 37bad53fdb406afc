// One line on standard error that says how far the work is, once it has taken half a second.
#pragma once

#include "client/view/support.h"

// Nothing is shown until this is called. It is for when standard error is a terminal.
void progress_enable(void);
void progress_disable(void);
void progress_show(const char *what, size_t done, size_t total);
void progress_clear(void);

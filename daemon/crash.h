#pragma once

// If profd crashes, or the watchdog aborts it, its log says where. The unit allows no core dump.
void crash_install_handler(void);

// The handler of fatal signals. It runs on the thread that crashed, and always ends the process.
#pragma once

// If profd crashes, or the watchdog aborts it, its log says where. The unit allows no core dump.
void crash_install_handler(void);

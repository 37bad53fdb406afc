"""If profd itself crashes, its log says where."""

import ctypes
import re
import signal

import pytest


@pytest.mark.plain_only
@pytest.mark.parametrize("number, thread, function", [
    (signal.SIGABRT, "profd", "daemon_run"),
    (signal.SIGSEGV, "profd-harvest", "run"),
])
def test_a_crash_logs_the_threads_backtrace_and_still_kills(profd, number, thread, function):
    daemon = profd()
    tid = daemon.process.pid if thread == "profd" else daemon.threads()[thread]
    assert ctypes.CDLL(None).tgkill(daemon.process.pid, tid, number) == 0
    assert daemon.process.wait(30) == -number
    assert f"got {number.name} in the thread {thread}." in daemon.log()
    assert re.search(rf"#\d+ {function} \(\S+/profd\+0x[0-9a-f]{{1,6}}\)", daemon.log())

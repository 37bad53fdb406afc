"""Debian's own programs: stripped, optimised, and without frame pointers."""

import os
import re
import signal
import subprocess

import pytest

from harness import ROOT, wait_until

KERNEL = r".*;[^;]+_\[k\]$"
CHAINS = {
    "cc1": ";main;toplev::main;.*;execute_one_pass;",
    "python3": ";Py_BytesMain;.*;_PyEval_EvalFrameDefault;",
    "redis-server": ";main;aeMain;.*;handleClientsWithPendingWrites",
    "sqlite3": ";__libc_start_main;.*;sqlite3_step;sqlite3VdbeExec;",
}


@pytest.mark.plain_only
def test_stacks_run_from_the_root_into_the_kernel(profd, tmp_path):
    daemon = profd("Frequency=999")

    def stacks_with_every_chain():
        stacks = daemon.snapshot().folded()
        return all(any(re.match(f"{comm}.*{chain}{KERNEL}", stack) for stack in stacks)
                   for comm, chain in CHAINS.items()) and stacks

    with subprocess.Popen([ROOT / "tests/bench/workloads/mix.sh"], cwd=tmp_path,
                          start_new_session=True) as workload:
        try:
            stacks = wait_until(stacks_with_every_chain, 60)
        finally:
            os.killpg(workload.pid, signal.SIGTERM)
    ours = {stack: count for stack, count in stacks.items() if stack.split(";")[0] in CHAINS}
    truncated = sum(count for stack, count in ours.items() if ";[truncated];" in stack)
    assert truncated < 0.05 * sum(ours.values())

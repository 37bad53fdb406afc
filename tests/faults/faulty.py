"""Steers a program that is linked with inject.c."""

import contextlib
import itertools
import mmap
import os
import shutil
import struct
from pathlib import Path

from harness import BUILD

ALLOCATION, WRITE = 1, 2
FOR_EVER = 1 << 62
EVERY_CALL = bool(os.environ.get("PROFD_SWEEP_ALL"))


class Faulty:
    def __init__(self, name, folder):
        self.path = Path(shutil.copy(BUILD / f"tests/faults/{name}-faulty", folder / name))
        with open(f"{self.path}.faults", "w+b") as file:
            file.truncate(32)
            self.plan = mmap.mmap(file.fileno(), 32)

    @property
    def calls(self):
        return struct.unpack_from("q", self.plan, 24)[0]

    @contextlib.contextmanager
    def failing(self, fault, first, lasting):
        struct.pack_into("3q", self.plan, 8, first, FOR_EVER if lasting else first, 0)
        struct.pack_into("q", self.plan, 0, fault)
        try:
            yield
        finally:
            struct.pack_into("q", self.plan, 0, 0)

    def sweep(self, quick_steps):
        """Yields rising call numbers, until the runs no longer make that many calls. The first
        run fails nothing. Unless every call is asked for, about QUICK_STEPS runs follow."""
        yield FOR_EVER
        assert self.calls > 0
        stride = 1 if EVERY_CALL else max(self.calls // quick_steps, 1)
        misses = 0
        for runs, number in enumerate(itertools.count(1, stride)):
            yield number
            misses = misses + 1 if self.calls < number else 0
            if misses == 3:
                print(f"{runs + 1} runs, up to call {number}")
                return

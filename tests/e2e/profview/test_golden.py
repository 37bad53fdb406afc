"""Every released format stays readable, and docs/format.md is enough to read it.

The reader here is written from that page and shares nothing with the product.
"""

import io
import json
import struct
import subprocess
import zlib
from collections import Counter, defaultdict

from harness import ROOT, Snapshot, json_lines, profview

GOLDEN = ROOT / "tests/golden/v1.profsnap"
WORD = 1 << 64
TABLES = {
    "modules": (16, "kind:plain path:delta build_id:delta"),
    "frames": (32, "module:delta name:delta offset:offset"),
    "stacks": (48, "parent:parent frame:callee"),
    "threads": (64, "pid:delta tid:delta uid:plain comm:plain"),
    "samples": (80, "cpu:plain time:time thread:by_cpu stack:plain value:plain fields:delta"),
    "notes": (96, "kind:plain key:plain time:delta duration:delta cpu:plain value:by_key "
                  "text:plain"),
}


def varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * varint(stream)


def blocks(data):
    while data:
        skip, checksum, body_checksum, length, kind = struct.unpack_from("<4xI12xIII4xI", data)
        end = 8 + skip + length
        assert zlib.crc32(data[:20] + bytes(4) + data[24:80]) == checksum
        assert zlib.crc32(data[80:end]) == body_checksum
        yield kind, subprocess.check_output(["zstd", "-dc"], input=data[8 + skip:end])
        data = data[end:]


class Chunk:
    def __init__(self, contents):
        stream, self.sections = io.BytesIO(contents), defaultdict(io.BytesIO)
        while stream.tell() < len(contents):
            number = varint(stream)
            self.sections[number] = io.BytesIO(stream.read(varint(stream)))
        *_, self.wall_offset, self.period, self.kind, self.untimed = (
            varint(self.sections[1]) for _ in range(6))
        self.strings = [""] + self.sections[3].read().decode().split("\0")
        for table, (first_column, columns) in TABLES.items():
            rows = [defaultdict(int) for _ in range(varint(self.sections[2]) + 1)]
            setattr(self, table, rows)
            for self.column, column in enumerate(columns.split(), first_column):
                self.read_column(rows, *column.split(":"))

    def get(self, lane):
        byte = self.sections[4 * self.column + lane].read(1)[0]
        rest = self.sections[4 * self.column + lane + 1]
        return byte if byte < 128 else byte - 128 + 128 * varint(rest)

    def near(self, lane, prediction):
        z = self.get(lane)
        return (prediction + (-(z + 1) // 2 if z % 2 else z // 2)) % WORD

    def read_column(self, rows, name, coding):
        if any(4 * self.column + lane in self.sections for lane in range(4)):
            self.last, self.name = defaultdict(int), name
            for number in range(1, len(rows)):
                rows[number][name] = getattr(self, coding)(rows[number], rows[number - 1], number)

    def remember(self, key, value):
        self.last[key] = value
        return value

    def plain(self, *_):
        return self.get(0)

    def delta(self, _, previous, __):
        return self.near(0, previous[self.name])

    def by_key(self, row, *_):
        return self.remember(row["key"], self.near(0, self.last[row["key"]]))

    def by_cpu(self, row, *_):
        n = self.get(0)
        return self.remember(row["cpu"], n - 1 if n else self.last[row["cpu"]])

    def offset(self, row, previous, _):
        if (row["module"], row["name"]) == (previous["module"], previous["name"]):
            return self.near(0, previous["offset"])
        return self.near(2, 0 if self.modules[row["module"]]["kind"] == 2 else previous["offset"])

    def parent(self, _, __, number):
        n, ancestor = self.get(0), number - 1
        for _ in range(n if n < 64 else 0):
            ancestor = self.stacks[ancestor]["parent"]
        return ancestor if n < 64 else n - 64

    def callee(self, row, *_):
        parent, caller = row["parent"], ("frame", self.stacks[row["parent"]]["frame"])
        if self.last[parent]:
            return self.remember(parent, self.near(0, self.last[parent]))
        return self.remember(parent, self.remember(caller, self.near(2, self.last[caller])))

    def time(self, row, previous, number):
        if self.kind != 1 or self.untimed or not self.period:
            return self.delta(row, previous, number)
        ticks = self.get(2)
        return self.remember(row["cpu"], self.near(0, self.last[row["cpu"]] + ticks * self.period))

    def stack_names(self, stack, late_names):
        if stack == 0:
            return ()
        frame = self.frames[self.stacks[stack]["frame"]]
        kind, name = self.modules[frame["module"]]["kind"], self.strings[frame["name"]]
        name = name or (kind == 3 and late_names.get(frame["offset"])) or "[unknown]"
        return (*self.stack_names(self.stacks[stack]["parent"], late_names),
                name + "_[k]" * (kind == 2))


def test_a_reader_written_from_the_specification_agrees_with_profview():
    (_, header), *rest = blocks(GOLDEN.read_bytes())
    assert json.loads(header)["blocks"] == len(rest)
    chunks = [Chunk(contents) for _, contents in rest]
    late_names = {note["value"]: chunk.strings[note["text"]]
                  for chunk in chunks for note in chunk.notes if note["kind"] == 3}
    expected = Counter(
        (None if chunk.untimed else (sample["time"] + chunk.wall_offset) % WORD, sample["cpu"],
         chunk.strings[chunk.threads[sample["thread"]]["comm"]],
         chunk.stack_names(sample["stack"], late_names))
        for chunk in chunks if chunk.kind in (1, 2) for sample in chunk.samples[1:])
    assert expected.total() == 942
    assert expected == Counter(
        (sample["time_ns"], sample["cpu"], sample["comm"], tuple(sample["stack"]))
        for sample in Snapshot(GOLDEN).samples())


def test_version_1_opens_whole():
    profview("verify", GOLDEN)
    snapshot = Snapshot(GOLDEN)
    info = snapshot.info()
    assert (info["reason"], info["host"], info["lost_samples"]) == ("golden file", "golden", 548)
    assert [mark["text"] for mark in info["marks"]] == ["deploy 42"]
    snapshot.assert_chain("late-jit", "main;generated code;leaf")
    assert snapshot.samples("faults")[0]["fields"]["len_in"] == 4096
    waits = json_lines(profview("waits", "--json", snapshot))
    assert (4074489234, "unseen") in [(wait["duration_ns"], (wait["waker"] or {}).get("comm"))
                                      for wait in waits]

"""What profview makes of binaries and debug files, on a real recording of a stripped program."""

import functools
import http.server
import re
import shutil
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import PROFVIEW, WORKLOADS, Daemon, compile_workload, json_lines, run
from view_files import UTC, view, view_json, view_lines

SOURCE = (WORKLOADS / "view_incident.c").read_text().split("\n")
HOT_LINE = next(i for i, line in enumerate(SOURCE, 1) if "tests look for" in line)
LAYOUTS = {"pie": [], "fixed": ["-no-pie"], "gold": ["-fuse-ld=gold"]}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The programs are deleted. Each one's binary and debug file are in a folder of their own."""
    folder = tmp_path_factory.mktemp("debug")
    daemon = Daemon(folder / "profd", "Frequency=499")
    try:
        for name, flags in LAYOUTS.items():
            program = compile_workload("view_incident.c", folder / f"view-{name}", "-g",
                                       "-Wl,--build-id", *flags)
            for kind in ("debug", "binary"):
                (folder / kind / name).mkdir(parents=True)
            run("objcopy", "--only-keep-debug", program, folder / "debug" / name / "any-name")
            run("strip", program)
            run(program, "hog")
            program.rename(folder / "binary" / name / "program")
        return SimpleNamespace(file=daemon.snapshot(), folder=folder)
    finally:
        daemon.stop()


def commonest(samples, part):
    return Counter(part(each) for each in samples).most_common(1)[0][0]


def leaf(samples):
    return commonest(samples, lambda each: each["stack"][-1])


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_debug_file_alone_gives_names_inlined_calls_and_lines(recorded, name):
    chosen = ["--comm", f"view-{name}", recorded.file]
    assert leaf(view_lines("script", *chosen)) == "[unknown]"
    chosen += ["--debug-dir", recorded.folder / "debug"]
    assert leaf(view_lines("script", *chosen)) == "rebuild_cache"
    assert ";main;rebuild_cache;burn;inlined_step " in view("export", "--inline", *chosen)
    assert "inlined_step" not in view("export", *chosen)
    # The loop and its body.
    rows = view_json("--sort", "srcline", *chosen)["rows"]
    assert f"{WORKLOADS}/view_incident.c:{HOT_LINE}" in [row["srcline"] for row in rows[:2]]
    samples = view_lines("script", "--inline", "--srcline", "--symbol", "inlined_step", *chosen)
    last = samples[0]["stack"].index("inlined_step")
    lines = [SOURCE[int(place.split(":")[-1]) - 1].strip()
             for place in samples[0]["srclines"][last - 3:last]]
    assert lines == ["rebuild_cache();", "burn(500);", "inlined_step(i);"]


def test_the_sampled_instruction_is_the_one_that_objdump_shows(recorded):
    program = recorded.folder / "binary/pie/program"
    listing = run("objdump", "-d", "--insn-width=16", program).stdout
    code = dict(re.findall(r"^ +(\w+):\t((?:\w\w )+)", listing, re.M))
    text = view("script", "--insn", "--comm", "view-pie", "--module", "view-pie", "--self",
                "--debug-dir", program.parent, recorded.file)
    found = re.findall(r"insn: [a-z].* \[(.*)\]\n\t *(\w+) ", text)
    assert len(found) > 50 and all(code[offset].strip() == shown for shown, offset in found)
    assert "its binary is not here" in view("script", "--insn", "--comm", "view-pie", recorded.file)


def build_id(recorded):
    return next(module["build_id"] for module in recorded.file.info()["modules"]
                if module["path"].endswith("view-pie"))


def test_a_file_with_another_build_id_is_never_used(recorded, tmp_path):
    wanted = build_id(recorded)
    impostor = compile_workload("view_incident.c", recorded.folder / "view-pie", "-g", "-O0")
    (tmp_path / ".build-id" / wanted[:2]).mkdir(parents=True)
    shutil.copy(impostor, tmp_path / ".build-id" / wanted[:2] / f"{wanted[2:]}.debug")
    done = run(PROFVIEW, "script", "--json", "--inline", "--insn", "--comm", "view-pie", "--module",
               "view-pie", "--self", "--debug-dir", tmp_path, recorded.file, env=UTC)
    impostor.unlink()
    # Stubs have names even in a stripped file.
    assert {(each["stack"][-1], each["insn"]) for each in json_lines(done.stdout)
            if not each["stack"][-1].endswith("@plt")} == {("[unknown]", None)}
    assert "no debug information" in done.stderr and "view-pie" in done.stderr


def test_debuginfod_is_asked_if_the_user_has_set_it(recorded, tmp_path):
    served = tmp_path / "buildid" / build_id(recorded)
    served.mkdir(parents=True)
    shutil.copy(recorded.folder / "debug/pie/any-name", served / "debuginfo")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        environment = {**UTC, "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                       "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"), "no_proxy": "*"}
        done = run(PROFVIEW, "script", "--json", "--comm", "view-pie", recorded.file,
                   env=environment)
        server.shutdown()
    assert leaf(json_lines(done.stdout)) == "rebuild_cache"

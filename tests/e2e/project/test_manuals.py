"""The man pages and the shells' completion agree with the programs."""

import os
import pty
import re
import select

import pytest

from harness import PROFCTL, PROFD, PROFVIEW, ROOT, run, wait_until
from service_helpers import background, check_config

pytestmark = pytest.mark.plain_only


def manual(name):
    run("mandoc", "-Tlint", "-Werror", ROOT / "man" / name)
    return re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=200", ROOT / "man" / name).stdout)


@pytest.mark.parametrize("program, page", [(PROFD, "profd.8"), (PROFCTL, "profctl.1")])
def test_every_option_is_in_the_manual_and_in_both_completions(program, page):
    options = set(re.findall(r"--[a-z-]+", run(program, "--help").stdout))
    texts = [manual(page), (ROOT / f"completions/bash/{program.name}.bash").read_text(),
             (ROOT / f"completions/zsh/_{program.name}").read_text()]
    for text in texts:
        assert options <= set(re.findall(r"--[a-z-]+", text))


def test_every_setting_is_in_the_manual_with_its_default():
    lines = {line.strip().split("  ")[0] for line in manual("profd.conf.5").split("\n")}
    assert set(re.findall(r"^\w+=.*", check_config("--config", "/dev/null").stdout, re.M)) <= lines


def test_every_message_id_is_in_the_manual():
    identifier = re.compile(r"\b[0-9a-f]{32}\b")
    defined = identifier.findall((ROOT / "daemon/base/log.h").read_text())
    assert identifier.findall(manual("profd.8")) == defined


SHELLS = {
    "bash": (["bash", "--norc", "-i"], ". /usr/share/bash-completion/bash_completion; "
             f"for f in {ROOT}/completions/bash/*; do . $f; done"),
    "zsh": (["zsh", "-f", "-i"],
            f"bindkey -e; fpath+={ROOT}/completions/zsh; autoload compinit; compinit -u -D"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, profd, tmp_path):
    command, set_up = SHELLS[shell]
    socket = profd().socket
    (tmp_path / "incident.profsnap").touch()
    (tmp_path / "incident.txt").touch()
    cases = {
        "profd --check": "-config", "profd --set Snapshots.Max": "Use=",
        "profctl sn": "apshot", "profctl --json snapshot --af": "ter",
        "profctl status --pr": "ometheus",
        "profctl keep inc": "ident.profsnap", f"profctl --socket {socket} trigger un": "it-failed",
        "profview exp": "ort", "profview export --format pp": "rof", "profview script --aro": "und",
        "profview --sort comm,sym": "bol", "profview info inc": "ident.profsnap",
    }
    terminal, theirs = pty.openpty()
    path = f"{PROFD.parent}:{PROFVIEW.parent}:{os.environ['PATH']}"
    with background("setsid", "--ctty", *command, stdin=theirs, stdout=theirs, stderr=theirs,
                    cwd=tmp_path, env={"PATH": path, "TERM": "dumb", "HOME": tmp_path}):
        def enter(keys, result):
            """Types a line, and has the shell write it to a file in place of running it."""
            os.write(terminal, f"{keys}\x01>new echo \x05; mv new {result}\n".encode())

            def is_done():
                while select.select([terminal], [], [], 0)[0]:
                    os.read(terminal, 4096)
                return result.exists()
            wait_until(is_done)
            return result.read_text().strip()

        os.write(terminal, f"{set_up}; touch ready\n".encode())
        wait_until((tmp_path / "ready").exists)
        for i, (typed, rest) in enumerate(cases.items()):
            line = enter(typed + "\t", tmp_path / f"line{i}")
            assert line.rstrip("=,") == (typed + rest).rstrip("=")
    os.close(terminal)
    os.close(theirs)

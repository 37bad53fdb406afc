"""Who ran over a budget, in the status and the metrics. A mock daemon gives the replies."""

import json
import socket
import subprocess

import pytest

from harness import PROFCTL, run
from service_helpers import debian_program
from view_files import HOSTILE, START, UTC

MAKE = {"budget": "history", "uid": 1000, "cgroup": "/user.slice", "process": "make", "count": 3,
        "time_ns": START}
STRANGERS = [{"budget": name, "cgroup": name, "process": name, "count": 1, "time_ns": START}
             for name in HOSTILE]


@pytest.fixture
def status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ask(*options, **reply):
        command = [PROFCTL, "--socket", "mock", "status", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=UTC) as client:
            with server.accept()[0] as connection:
                connection.recv(4096)
                message = {"parameters": {"recording": True, **reply}}
                connection.sendall(json.dumps(message).encode() + b"\0")
            return client.communicate()[0]

    with socket.create_server("mock", family=socket.AF_UNIX) as server:
        server.settimeout(60)
        yield ask


@pytest.mark.parametrize("options", [[], ["--prometheus"]])
def test_nothing_is_said_while_nobody_has(status, options):
    assert status(*options) == status(*options, over_budget=[])
    assert "budget" not in status(*options).lower()


def test_the_status_has_the_latest_few(status):
    text = status(over_budget=[MAKE, *STRANGERS[1:]])
    assert ("Budget: history exceeded by make (uid 1000, /user.slice), 3 refused, "
            "last at 2027-01-15 08:00:00\n") in text
    assert "(uid unknown, new\\x0aline)" in text and "\x1b" not in text
    assert "and 9 earlier" in text and text.count("\n") == status().count("\n") + 4


@pytest.mark.plain_only
def test_metrics_have_one_series_for_each_tenant_and_budget(status):
    text = status("--prometheus", over_budget=[MAKE, {**MAKE, "process": "cc"}, *STRANGERS])
    labels = '{budget="history",uid="1000",cgroup="/user.slice"}'
    assert f"profd_over_budget_refusals_total{labels} 6\n" in text
    assert f"profd_over_budget_last_timestamp_seconds{labels} 1800000000.000\n" in text
    assert text.count("profd_over_budget_refusals_total{") == 1 + len(STRANGERS)
    run(debian_program("prometheus", "usr/bin/promtool"), "check", "metrics", input=text)

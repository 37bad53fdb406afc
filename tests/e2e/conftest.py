import os

import pytest

import harness


def pytest_collection_modifyitems(config, items):
    if harness.SANITIZED:
        items[:] = [item for item in items if not item.get_closest_marker("plain_only")]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI does not allow: {report.longrepr}"


@pytest.fixture
def profd(tmp_path):
    """profd(*settings) starts a daemon. Each must exit cleanly when the test ends."""
    daemons = []

    def start(*settings, **options):
        daemons.append(harness.Daemon(tmp_path / f"profd{len(daemons)}", *settings, **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()

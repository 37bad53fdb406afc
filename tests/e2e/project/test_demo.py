import pytest

from harness import ROOT, need_root, run


@pytest.mark.plain_only
def test_the_demo_names_the_spike_and_the_stall():
    need_root()
    report = run(ROOT / "run", "demo", timeout=600).stdout
    run("rm", "-r", report.split()[-1].rsplit("/", 1)[0])
    assert "rebuild_catalog" in report and "reserve_stock" in report

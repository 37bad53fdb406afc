import pytest

import harness
import image
import service
from guest import Guest


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A clean guest in which the package was installed, and nothing else was done."""
    harness.need_root()
    guest = Guest(image.debian(service.package()), tmp_path_factory.mktemp("guest"))
    try:
        guest.boot()
        guest.write("/root/profd.deb", service.package().read_bytes())
        guest.run("dpkg -i /root/profd.deb; sync", timeout=300)
        guest.started_by_itself = guest.succeeds("systemctl is-active profd.service")
        yield guest
    finally:
        guest.cut_power()
        guest.disk.unlink()


@pytest.fixture
def guest(installed):
    """That guest, shared by all tests. Drop-ins, test-* units and snapshots go after each."""
    yield installed
    print(installed.output("journalctl -b -n 10 -o short-monotonic -u profd"))
    service.restore(installed)

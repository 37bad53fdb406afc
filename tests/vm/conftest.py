import pytest

import service


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A clean guest in which the package was installed, and nothing else was done."""
    with service.installed(tmp_path_factory.mktemp("guest")) as guest:
        yield guest


@pytest.fixture
def guest(installed):
    """That guest, shared by all tests. Drop-ins, test-* units and snapshots go after each."""
    yield installed
    print(installed.output("journalctl -b -n 10 -o short-monotonic -u profd"))
    service.restore(installed)

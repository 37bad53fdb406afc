import platform
from contextlib import ExitStack

import pytest

import harness
import tenants
from harm_stage import Stage


@pytest.fixture(scope="session")
def harm_programs():
    harness.need_root()
    if platform.machine() != "x86_64":
        pytest.skip("these workloads generate x86_64 code")
    with tenants.built_programs() as folder:
        yield folder


@pytest.fixture
def stage(harm_programs, profd):
    """Its tenants are killed before its daemon is stopped."""
    with tenants.public_folder() as folder, ExitStack() as processes:
        yield Stage(profd, harm_programs, folder, processes)

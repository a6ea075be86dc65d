import importlib.util
import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import UPCALL

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _isolate_key_directory(tmp_path_factory):
    """Prevent the tests from reading or writing the user's keys."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UPCALL_HOME", str(tmp_path_factory.mktemp("keys")))
        yield


@pytest.fixture(scope="session")
def require_dependency():
    """Locate a program or module that `make test` does not install. CI must have it."""

    def locate_dependency(name):
        path = f"{os.environ['PATH']}:/usr/sbin"
        if location := shutil.which(name, path=path) or importlib.util.find_spec(name):
            return location
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")

    return locate_dependency


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A read-only labelled directory: three minutes at 2 kHz with 18 clear up-calls."""
    from upcall_train import simulate

    directory = tmp_path_factory.mktemp("simulated")
    simulate(
        directory, minutes=3, calls_per_minute=6, confusers_per_minute=2, snr_db=(8, 18), seed=3
    )
    return directory


@pytest.fixture(scope="session")
def cli():
    """Run `upcall` in a subprocess. It must succeed unless `check=False`."""

    def run_upcall(*arguments, check=True, **options):
        command = [*UPCALL, *map(str, arguments)]
        options = {"capture_output": True, "text": True, "timeout": 600} | options
        process = subprocess.run(command, check=False, **options)
        assert not check or process.returncode == 0, process.stderr
        return process

    return run_upcall

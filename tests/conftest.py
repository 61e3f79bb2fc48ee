import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ROOT, Result
from tokenmill.cli import main

# Tests leave the user's own cache alone.
os.environ["TOKENMILL_CACHE"] = str(ROOT / ".cache" / "tests")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("info", path)` gives status, out and err."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Result(stopped.value.code, *capsys.readouterr())

    return run


def _fail_a_skip(report):
    """CI installs everything, so there a skip means that something went untested."""
    if report.skipped and os.environ.get("TOKENMILL_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped while TOKENMILL_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip((yield))

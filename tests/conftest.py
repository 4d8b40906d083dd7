import os
import pathlib

import pytest
from helpers import QUICK

import qlda_jax

REPOSITORY = pathlib.Path(__file__).parents[1]

# Commands in child processes share compiled code, but not with the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(REPOSITORY / ".pytest_cache")


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """A finished run on the bundled story. Tests must copy it before they change it."""
    workdir = tmp_path_factory.mktemp("quick") / "run"
    qlda_jax.train("lighthouse", workdir, **QUICK)
    return workdir

import os
import pathlib

import jax
import pytest
from helpers import QUICK

import qlda_jax

REPOSITORY = pathlib.Path(__file__).parents[1]

# Tests and the commands they start share compiled code, but not with the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(REPOSITORY / ".pytest_cache")
jax.config.update("jax_compilation_cache_dir", str(REPOSITORY / ".pytest_cache/qlda-jax"))
# Tests run little and compile much.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """A finished run on the bundled story. Tests must copy it before they change it."""
    workdir = tmp_path_factory.mktemp("quick") / "run"
    qlda_jax.train("lighthouse", workdir, **QUICK)
    return workdir

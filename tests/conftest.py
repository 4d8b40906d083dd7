import json
import os
import pathlib

import jax
import pytest
from helpers import LEAN, NASTY, QUICK, ford, signals, write_story

import qlda_jax

REPOSITORY = pathlib.Path(__file__).parents[1]

# Tests and the commands they start share compiled code, but not with the user's own cache.
os.environ["XDG_CACHE_HOME"] = str(REPOSITORY / ".pytest_cache")
jax.config.update("jax_compilation_cache_dir", str(REPOSITORY / ".pytest_cache/qlda-jax"))
# For the workers, which already fill the cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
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


@pytest.fixture(scope="session")
def signal_run(tmp_path_factory):
    """A run that has learned `signals`, with its report."""
    folder = tmp_path_factory.mktemp("signals")
    qlda_jax.train(write_story(folder, signals()), folder / "run", episodes_per_replay=60)
    qlda_jax.report(folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def nasty_run(tmp_path_factory):
    """A reported run whose texts look like code, are very wide or run from right to left."""
    folder, story = tmp_path_factory.mktemp("nasty"), ford() | {"title": NASTY}
    story["passages"]["bank"]["text"] += NASTY
    story["passages"]["bank"]["choices"][0]["text"] += NASTY + "w" * 300
    story["passages"]["bank"]["choices"][1]["text"] = "\u202e" + "انتظر حتى ينخفض النهر. " * 8
    qlda_jax.train(write_story(folder, story), folder / "run", **LEAN, num_topics=3)
    (folder / "run/topic_names.yaml").write_text(f"s0: {json.dumps(NASTY)}\nA1: no\n", "utf-8-sig")
    qlda_jax.report(folder / "run", figures="svg", csv=True)
    return folder / "run"

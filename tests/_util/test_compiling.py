import pathlib

import jax
import jax.numpy as jnp
import pytest

from qlda_jax._util import compiling

MAPS = pathlib.Path("/proc/self/maps")


@pytest.mark.skipif(not MAPS.exists(), reason="only Linux limits a process's regions of memory")
def test_a_process_can_compile_programs_without_end(monkeypatch):
    def regions():
        return MAPS.read_bytes().count(b"\n")

    function = compiling.Compiled(lambda x: [jnp.sin(x[n:]).cumsum() for n in range(6)])
    monkeypatch.setattr(compiling, "_executables", {})
    compiling.jax.clear_caches()
    function.timed(jnp.ones(8))
    before = regions()
    function.timed(jnp.ones(9))
    each = regions() - before
    monkeypatch.setattr(compiling, "_MOST_REGIONS", before + 2 * each)
    for size in range(10, 22):
        assert function.timed(jnp.ones(size))[0][0].shape == (size,)
    assert regions() < before + 7 * each


def test_a_stopwatch_counts_nested_compiling_once():
    watch = compiling.Stopwatch()
    for event, start, end in (
        ("compile/a", 1, 2),
        ("compile/b", 0, 3),
        ("compile/c", 5, 6),
        ("d", 6, 9),
    ):
        jax.monitoring.record_event_time_span(f"/jax/core/{event}", start, end)
    assert watch.stop()["compile_seconds"] == 4
    watch = compiling.Stopwatch()
    jax.jit(lambda x: x + 1)(1)
    assert watch.stop()["compile_seconds"] > 0

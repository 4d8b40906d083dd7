"""A run's metrics as TensorBoard scalars, by episodes played."""

import contextlib
import pathlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from qlda_jax._util import files, stores
from qlda_jax._util.errors import QldaError, require_extra


def check_can_log(workdir: pathlib.Path) -> None:
    """Raises unless a log can be kept there."""
    require_extra("tensorboardX", "tensorboard")
    if stores.is_remote(workdir):
        raise QldaError(f"{workdir}: tensorboard needs a local workdir")


@contextlib.contextmanager
def logging_to(
    folder: pathlib.Path, rows_so_far: Iterable[dict[str, Any]]
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that logs a row. The log starts afresh, as metrics.jsonl does."""
    import tensorboardX

    def log(row: dict[str, Any]) -> None:
        for name, value in row.items():
            writer.add_scalar(name, value, row["episodes"])
        writer.flush()

    with files.writing(folder):
        for stale in folder.glob("events.out.tfevents.*.qlda"):
            stale.unlink()
        writer = tensorboardX.SummaryWriter(str(folder), filename_suffix=".qlda", flush_secs=5)
    with writer:
        for row in rows_so_far:
            log(row)
        yield log

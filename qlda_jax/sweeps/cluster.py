"""Joins the processes of a sweep through jax.distributed."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple

import jax

from qlda_jax._util.errors import QldaError

# A process that has finished its members waits this long for the slowest one.
_FINISH_SECONDS = 30 * 24 * 3600
_LEAVE_SECONDS = 10
_SLURM_VARIABLES = ("JOB_ID", "STEP_NODELIST", "NTASKS", "PROCID", "LOCALID")


class Cluster(NamedTuple):
    """How the processes of a sweep find each other. The default is one process and no network.

    Attributes:
      coordinator: `HOST:PORT` of process 0, which listens on that address alone.
      num_processes: How many there are.
      process_id: This one's number, from 0.
      slurm: Take all three from the `srun` that started this process.
    """

    coordinator: str | None = None
    num_processes: int | None = None
    process_id: int | None = None
    slurm: bool = False

    def check(self) -> None:
        """Raises if the fields do not name a cluster."""
        given = [field is not None for field in self[:3]]
        if self.slurm:
            if missing := [n for n in _SLURM_VARIABLES if f"SLURM_{n}" not in os.environ]:
                raise QldaError(f"slurm needs a start by srun, but SLURM_{missing[0]} is not set")
            if any(given):
                raise QldaError("slurm sets coordinator, num_processes and process_id itself")
        elif any(given):
            if not all(given):
                raise QldaError("coordinator, num_processes and process_id must be given together")
            host, _, port = str(self.coordinator).rpartition(":")
            if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
                raise QldaError(f"coordinator must be HOST:PORT, not {self.coordinator!r}")
            if self.process_id not in range(self.num_processes or 0):
                raise QldaError("process_id must be at least 0 and below num_processes")


@contextlib.contextmanager
def joined(cluster: Cluster) -> Iterator[tuple[int, int]]:
    """Yields this process's number and how many there are. All leave the block together."""
    if cluster == Cluster():
        yield 0, 1
        return
    # The first would swallow SIGTERM. The second listens on the host's public address, for
    # exchanges between CPUs that independent members never make.
    jax.config.update("jax_enable_preemption_service", False)
    jax.config.update("jax_cpu_collectives_implementation", None)
    address = cluster.coordinator
    if cluster.slurm and os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        # One node needs no network. Jobs that share it take different ports, as JAX's do.
        address = f"127.0.0.1:{61440 + int(os.environ['SLURM_JOB_ID']) % 4096}"
    try:
        jax.distributed.initialize(
            address,
            cluster.num_processes,
            cluster.process_id,
            cluster_detection_method="slurm" if cluster.slurm else "deactivate",
            coordinator_bind_address=address,
            shutdown_timeout_seconds=_FINISH_SECONDS,
        )
    except RuntimeError as error:
        raise QldaError(f"cannot join the cluster: {str(error).splitlines()[0]}") from None
    try:
        yield jax.process_index(), jax.process_count()
    except KeyboardInterrupt:
        if not _leave(_LEAVE_SECONDS):
            _abandon()
        raise
    except Exception:
        _leave(None)
        raise
    try:
        _leave(None)
    except KeyboardInterrupt:
        _abandon()


def _leave(seconds: float | None) -> bool:
    """Waits for the others to leave too. In a thread, since JAX's wait is deaf to signals."""
    thread = threading.Thread(target=jax.distributed.shutdown, daemon=True)
    thread.start()
    thread.join(seconds)
    return not thread.is_alive()


def _abandon() -> None:
    """Ends a process whose members are saved, where a normal exit would wait for the others."""
    sys.stdout.flush()
    os._exit(130)

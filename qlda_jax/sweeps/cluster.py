"""The processes of a sweep: they meet, share out a machine's GPUs, and outlive each other."""

import contextlib
import ipaddress
import json
import logging
import os
import pathlib
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax

from qlda_jax._util import files, locks
from qlda_jax._util.errors import QldaError

_MEETING = pathlib.Path(__file__).with_name("meeting.py")
_MEETING_SECONDS = 300
_SLURM_VARIABLES = ("JOB_ID", "STEP_NODELIST", "NTASKS", "PROCID", "LOCALID")
# Processes of one machine see the same GPUs if these agree. Slurm may renumber the first two.
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SLURM_STEP_GPUS")
_log = logging.getLogger(__name__)


class Cluster(NamedTuple):
    """How the processes of a sweep find each other. The default is one process and no network.

    Attributes:
      coordinator: `HOST:PORT` of process 0.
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

    @property
    def place(self) -> tuple[int, int]:
        """This process's number, and how many there are."""
        if self.slurm:
            return int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
        return self.process_id or 0, self.num_processes or 1


@contextlib.contextmanager
def joined(cluster: Cluster, folder: pathlib.Path) -> Iterator[Sequence[Any]]:
    """Yields this process's devices. Process 0 leaves once each of the others is done or dead."""
    process, count = cluster.place
    if count == 1:
        yield jax.local_devices()
        return
    # Or each process that shares a GPU would claim 75% of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    leases = [folder / ".processes" / str(index) for index in range(count)]
    seat = [socket.gethostname(), *map(os.environ.get, _GPU_VARIABLES)]
    files.make_folder(leases[0].parent)
    with locks.leased(leases[process], seat):
        _meet(cluster)  # After it, a process without a lease has finished.
        devices = jax.local_devices()
        if devices[0].platform == "gpu":
            alike = [locks.read_lease(lease).get("note") == seat for lease in leases]
            devices = share_of(devices, sum(alike[:process]), max(sum(alike), 1))
        yield devices
    for other, lease in enumerate(leases if process == 0 else ()):
        while locks.is_renewed(lease):
            pass
        if lease.exists():
            _log.warning("process %d has died; repeat the command to finish its members", other)
            lease.unlink(missing_ok=True)


def share_of(devices: Sequence[Any], rank: int, count: int) -> Sequence[Any]:
    """Returns the devices of one of `count` processes that all see them. None is left idle."""
    return devices[rank % len(devices) :: count]


def bind_address(coordinator: str) -> str:
    """Returns where process 0 listens: at that address, unless only it would know it by that name.

    Debian resolves a machine's own name to 127.0.1.1, and other machines' to their real addresses.
    """
    host, _, port = coordinator.rpartition(":")
    name = host.strip("[]")
    try:
        found = {own[4][0] for own in socket.getaddrinfo(name, port)}
    except (OSError, UnicodeError) as error:
        raise QldaError(f"coordinator: cannot find {host}: {error}") from None
    is_local = any(ipaddress.ip_address(own).is_loopback for own in found)
    return f"[::]:{port}" if is_local and name not in (*found, "localhost") else coordinator


def _meet(cluster: Cluster) -> None:
    """Waits for the other processes. Members need no network, so it goes on if some are missing."""
    (process, count), address = cluster.place, cluster.coordinator
    if cluster.slurm and os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        # One node needs no network. Jobs that share it take different ports, as JAX's do.
        address = f"127.0.0.1:{61440 + int(os.environ['SLURM_JOB_ID']) % 4096}"
    options = {
        "coordinator_address": address,
        "coordinator_bind_address": address and bind_address(address),
        "num_processes": count,
        "process_id": process,
        "cluster_detection_method": "slurm" if cluster.slurm else "deactivate",
        "initialization_timeout": _MEETING_SECONDS,
    }
    command = [sys.executable, "-P", str(_MEETING), json.dumps(options)]
    quiet: dict[str, Any] = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, stdin=subprocess.PIPE, **quiet) as meeting:
        if meeting.wait():
            where = address or "the job's first node"
            _log.warning("not all processes met at %s; this one trains its own members", where)

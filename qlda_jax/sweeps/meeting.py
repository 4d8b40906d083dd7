"""A program that meets the other processes of a sweep through jax.distributed, and ends.

The runtime aborts every client when one dies, so no process that trains may be one.
"""

import json
import os
import sys
import threading

import jax


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(**json.loads(sys.argv[1]))
    jax.distributed.shutdown()

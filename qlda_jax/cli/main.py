"""Dispatches to a command, and turns what goes wrong into one line and an exit status."""

import gc
import logging
import os
import pathlib
import re
import signal
import sys
from collections.abc import Sequence

from absl import flags

from qlda_jax._util import stores
from qlda_jax._util.errors import QldaError
from qlda_jax.cli import (
    check,
    compare,
    evaluate,
    explain,
    label,
    multirank,
    options,
    play,
    sweep,
    train,
)
from qlda_jax.cli.logs import fit, rank, score
from qlda_jax.cli.terminal import say
from qlda_jax.version import VERSION

COMMANDS = {
    "train": train,
    "sweep": sweep,
    "compare": compare,
    "eval": evaluate,
    "explain": explain,
    "fit": fit,
    "rank": rank,
    "score": score,
    "label": label,
    "multirank": multirank,
    "play": play,
    "check": check,
}
_HELP = {"help", "-h", "-help", "--help", "--helpfull", "--helpshort"}
# How XLA, threads and the loader of libraries say it.
_NO_MEMORY = re.compile("RESOURCE_EXHAUSTED|bad_alloc|can't start new thread|failed to map segment")


def main() -> None:
    """The entry point of `qlda` and launch.py."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # JAX reads these as it is imported. Compiling takes longer than a short run itself.
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "qlda-jax").expanduser()
    if os.access(cache.parent if cache.parent.exists() else cache.parents[1], os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # Or each process that shares a GPU would claim 75% of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    logging.basicConfig(format="qlda: %(message)s")
    # Orbax logs a traceback for a failed save, which we then report in a line.
    logging.getLogger("absl").addFilter(lambda record: not record.exc_info)
    # Importing and tracing make a million lasting objects, which each collection would visit.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()  # The collections at exit too.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        _dispatch(arguments)
    except flags.Error as error:
        say(f"qlda: {error}", error=True)
        return 2
    except QldaError as error:
        say(f"qlda: {error}", error=True)
        return 1
    except KeyboardInterrupt:
        say("\nqlda: interrupted", error=True)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
        return 141
    except OSError as error:
        say(f"qlda: {error}", error=True)
        return 1
    except (MemoryError, RuntimeError, ImportError) as error:
        if not isinstance(error, MemoryError) and not _NO_MEMORY.search(str(error)):
            raise
    except Exception as error:
        if not stores.is_store_error(error):
            raise
        say(f"qlda: the store failed: {stores.cause_of(error)}", error=True)
        return 1
    else:
        return 0
    # Only here has the traceback let go of what filled the memory.
    say("qlda: out of memory; use less data, or a machine with more", error=True)
    return 1


def _dispatch(arguments: Sequence[str]) -> None:
    name, *rest = [a for a in arguments if a not in _HELP] or [""]
    wants_help = not arguments or bool(_HELP & set(arguments))
    if name == "--version":
        say(VERSION)
    elif name in COMMANDS:
        command, values = COMMANDS[name], flags.FlagValues()
        command.define(values)
        operands = getattr(command, "OPERANDS", "")
        if wants_help:
            usage, first = (
                f"{name} {operands}..." if operands else name,
                getattr(command, "MAIN", ()),
            )
            say(options.help_text(usage, command.__doc__ or "", values, first))
        else:
            command.run(options.parse(values, rest, operands))
    elif wants_help:
        say("usage: qlda COMMAND [--flag=value ...] [--flagfile=FILE]\n")
        for name, command in COMMANDS.items():
            say(f"  {name:9} {(command.__doc__ or '').splitlines()[0]}")
        say("\nqlda COMMAND --help lists a command's flags.")
    else:
        raise flags.Error(f"unknown command {name!r}; the commands are {', '.join(COMMANDS)}")

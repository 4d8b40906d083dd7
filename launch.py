"""Runs the `qlda` command from a checkout: `python launch.py train --flagfile=...`."""

from qlda_jax.cli.main import main

if __name__ == "__main__":
    main()

"""The `qlda` command."""

import os

# NumPy reads this as it is imported. Its idle threads would spin for 2²⁸ cycles, not 2¹⁶, on the
# cores that JAX needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

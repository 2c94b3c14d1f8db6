"""`python -m varde_jax` is the `varde` command."""

import sys

from varde_jax.cli.main import from_shell

if __name__ == "__main__":
    sys.exit(from_shell())

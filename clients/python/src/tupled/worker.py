"""The `tupled-worker` command, also run as `python -m tupled.worker`."""

import sys

from ._worker.command import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())

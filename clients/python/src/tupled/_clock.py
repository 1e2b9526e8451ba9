"""The clock for leases and the resend window."""

import sys
import time
from collections.abc import Callable
from functools import partial

monotonic: Callable[[], float] = (
    partial(time.clock_gettime, time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic
)
"""Seconds that never step, and that on Linux go on while the machine is suspended, as the server's do."""

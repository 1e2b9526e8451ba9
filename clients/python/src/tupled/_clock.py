"""The clock for leases and the resend window."""

import sys
import time


def monotonic() -> float:
    """Seconds that never step, and that on Linux go on while the machine is suspended, as the server's do."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()

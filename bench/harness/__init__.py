"""What the suites share. A suite is a module in `suites/` with `run(bench)`, which yields rows and tables.

They only say what to measure, so `run` itself starts nothing. The harness calls the sides of those that are chosen.
"""

from .bench import Bench, Figures
from .resp import Connection
from .results import Cells, Part, Result, Row, Side, Table, parts
from .servers import Beanstalkd, Postgres, Redis, Server, Tupled, free_port

__all__ = [
    "Beanstalkd",
    "Bench",
    "Cells",
    "Connection",
    "Figures",
    "Part",
    "Postgres",
    "Redis",
    "Result",
    "Row",
    "Server",
    "Side",
    "Table",
    "Tupled",
    "free_port",
    "parts",
]

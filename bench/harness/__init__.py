"""What the suites share. A suite is a module in `suites/` with `run(bench)`, which yields rows and tables."""

from .bench import Bench, Figures
from .report import Result, Row, Table
from .resp import Connection
from .servers import Beanstalkd, Postgres, Redis, Server, Tupled, free_port

__all__ = [
    "Beanstalkd",
    "Bench",
    "Connection",
    "Figures",
    "Postgres",
    "Redis",
    "Result",
    "Row",
    "Server",
    "Table",
    "Tupled",
    "free_port",
]

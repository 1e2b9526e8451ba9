"""What a worker was asked to do, and the app that this names."""

import importlib
import traceback
from dataclasses import dataclass
from typing import Any

from .._jobs import pickled
from .._jobs.app import App
from ..errors import Invalid


@dataclass(frozen=True)
class Plan:
    target: str | None
    url: str | None
    processes: int
    threads: int
    tasks: list[str]
    """Empty for all of the app's."""
    pattern: Any
    executor: bool
    max_jobs: int | None
    lease: str
    stop_timeout: str
    until_empty: bool
    quiet: bool
    set_up: bool

    def load(self) -> App:
        app = _find(self.target) if self.target else App()
        if app.inline:
            raise Invalid(f"{self.target} has inline=True, so its jobs never reach a worker; set that only in tests")
        if self.url:
            app.url = self.url
        if self.executor:
            pickled.pickler()
            app.task(pickled.run_pickled, name=pickled.TYPE)
        if not app._tasks:
            raise Invalid(f"{self.target} has no tasks; add one with @app.task, or import the modules that do")
        if unknown := set(self.tasks) - app._tasks.keys():
            raise Invalid(f"there is no task {min(unknown)}; the tasks are {', '.join(app._tasks)}")
        return app


def _find(target: str) -> App:
    path, _, name = target.partition(":")
    module_name = path.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(module_name.split(".")):
        raise Invalid(f"{target!r} names no module; start in the project's folder, and write one like tasks:app")
    try:
        module = importlib.import_module(module_name)
    except Exception as fault:
        raise Invalid(_why_not_imported(module_name, fault)) from None
    apps = [known for known, value in vars(module).items() if isinstance(value, App)]
    name = name or (apps[0] if len(apps) == 1 else "app")
    app = getattr(module, name, None)
    if not isinstance(app, App):
        mend = f"write {module_name}:{apps[0]}" if apps else f"add `{name} = tupled.App()` to it"
        raise Invalid(f"the module {module_name} has no tupled.App named {name!r}; {mend}")
    return app


def _why_not_imported(module: str, fault: Exception) -> str:
    if isinstance(fault, ModuleNotFoundError) and f"{module}.".startswith(f"{fault.name}."):
        return f"there is no module {module}; start the worker in the folder that has it, or set PYTHONPATH"
    if isinstance(fault, Invalid):
        return str(fault)
    last = traceback.extract_tb(fault.__traceback__)[-1]
    place = "" if isinstance(fault, SyntaxError) else f" at {last.filename}:{last.lineno}"
    cause = " ".join(f"{type(fault).__name__}: {fault}".split())
    return f"importing {module} raised {cause}{place}; `python -c 'import {module}'` shows the traceback"

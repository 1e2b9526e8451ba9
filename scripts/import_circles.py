"""Fails if the files of the Python or the Rust library import each other in a circle. Imports of types count.

Its argument is the ruff program. Biome does the same for TypeScript.
"""

import graphlib
import json
import re
import subprocess
import sys
from pathlib import Path

Graph = dict[str, list[str]]


def python_imports(ruff: str, folder: str) -> Graph:
    command = [ruff, "analyze", "graph", "--quiet", "--preview", folder]
    graph: Graph = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return graph


def rust_imports(folder: str) -> Graph:
    """A parent module counts as importing its children, so each `use` must name the file that defines the item."""
    files = {
        tuple(part for part in file.relative_to(folder).with_suffix("").parts if part not in ("lib", "mod")): file
        for file in Path(folder).rglob("*.rs")
    }
    graph = {}
    for module, file in files.items():
        # Comments and the documentation's links import nothing.
        code = re.sub(r"//.*|\]\(crate::", "", file.read_text().partition("#[cfg(test)]\nmod tests")[0])
        starts = {"crate": (), "super": module[:-1], "self": module}
        paths = [
            (*starts[start], *rest.split("::")) for start, rest in re.findall(r"\b(crate|super|self)::([\w:]*)", code)
        ]
        paths += [(*module, child) for child in re.findall(r"\bmod (\w+);", code)]
        used = {max((known for known in files if path[: len(known)] == known), key=len) for path in paths}
        graph[str(file)] = [str(files[other]) for other in used - {module}]
    return graph


if __name__ == "__main__":
    for imports in python_imports(sys.argv[1], "clients/python/src"), rust_imports("crates/tupled/src"):
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as circle:
            sys.exit("These files import each other in a circle:\n  " + "\n  ".join(reversed(circle.args[1])))

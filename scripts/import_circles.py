"""Fails if the files of the Python library or of any crate import each other in a circle. Imports of types count.

Its argument is the ruff program. Biome does the same for TypeScript.
"""

import graphlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

Graph = dict[str, list[str]]
Module = tuple[str, ...]


def python_imports(ruff: str, folder: str) -> Graph:
    command = [ruff, "analyze", "graph", "--quiet", "--preview", folder]
    graph: Graph = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return graph


def rust_paths(code: str) -> Iterator[list[str]]:
    """Each path that starts in this crate, with a `use` of several items taken apart."""
    code = re.sub(r"\bpub\(in [\w:]+\)", "", code)
    while (spread := re.sub(r"([\w:]+::)\{([^{}]*)\}", _spread, code)) != code:
        code = spread
    for path in re.findall(r"(?<![\w$])(?:crate|super|self)::[\w:]*", code):
        yield path.split("::")
    for child in re.findall(r"\bmod (\w+);", code):
        yield ["self", child]


def _spread(group: re.Match[str]) -> str:
    return ", ".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())


def absolute(module: Module, path: list[str]) -> Module:
    for part in path:
        module = {"crate": (), "super": module[:-1], "self": module}.get(part, (*module, part))
    return module


def rust_imports(folder: Path) -> Graph:
    """A parent module counts as importing its children, so each `use` must name the file that defines the item."""
    files = {
        tuple(p for p in file.relative_to(folder).with_suffix("").parts if p not in ("lib", "main", "mod")): file
        for file in folder.rglob("*.rs")
    }
    graph = {}
    for module, file in files.items():
        # Comments and the documentation's links import nothing, and tests may import anything.
        code = re.sub(r"//.*|\]\(crate::", "", file.read_text().partition("\nmod tests {")[0])
        paths = [] if "tests" in module else [absolute(module, path) for path in rust_paths(code)]
        used = {max((known for known in files if path[: len(known)] == known), key=len) for path in paths}
        graph[str(file)] = [str(files[other]) for other in used - {module}]
    return graph


def circle(imports: Graph) -> list[str]:
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


if __name__ == "__main__":
    manifests = subprocess.run(["git", "ls-files", "*/Cargo.toml"], check=True, stdout=subprocess.PIPE, text=True)
    crates = [manifest.parent / "src" for manifest in map(Path, manifests.stdout.split())]
    graphs = [python_imports(sys.argv[1], "clients/python/src"), *map(rust_imports, crates)]
    if circles := [" ->\n  ".join(files) for files in map(circle, graphs) if files]:
        sys.exit("These files import each other in circles:\n\n  " + "\n\n  ".join(circles))

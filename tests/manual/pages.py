"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ["*.md", "docs/*.md", "clients/*.md", "clients/*/README.md", "examples/*.md"]
    for path in ROOT.glob(pattern)
)

_PART = re.compile(r"^#+ (?P<heading>[^\n]*)|^```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    section: str
    """As a link names it, such as `docs/cli.md#running-jobs`."""
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def _anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def sections(page):
    parts = _PART.finditer((ROOT / page).read_text())
    return {f"{page}#{_anchor(part['heading'])}" for part in parts if part["heading"]}


def blocks(*languages):
    for page in PAGES:
        text, section = (ROOT / page).read_text(), page
        for part in _PART.finditer(text):
            if part["heading"]:
                section = f"{page}#{_anchor(part['heading'])}"
            elif part["language"] in languages:
                yield Block(page, section, text.count("\n", 0, part.start("code")), part["language"], part["code"])


def prose(page):
    return _PART.sub("", (ROOT / page).read_text())

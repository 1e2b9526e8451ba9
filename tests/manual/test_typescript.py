"""The TypeScript in the manual passes the type checker, and it and the JavaScript for Node.js run."""

import subprocess
import sys
from pathlib import Path

import pytest

import sandbox
from pages import ROOT, blocks

PACKAGE = ROOT / "clients/typescript"
BLOCKS = list(blocks("ts"))

# For a block that does not connect by itself.
PRELUDE = """
import { connect } from "tupled";
interface Resize { w: number }
const space = await connect();
const { signal } = new AbortController();
const resize = async (job: Resize, signal: AbortSignal) => { signal.throwIfAborted(); console.log(job.w); };
const scan = async (signal: AbortSignal) => signal.throwIfAborted();
"""
GIVEN = {
    "docs/typescript.md#jobs-and-workers": ("", "grep -x 'small-cat.png small-dog.png' printed"),
    "docs/typescript.md#claims": ("tupled write job.resize w=640", "! tupled list job | grep ."),
    "docs/typescript.md#locks-transactions-and-calls": (
        'tupled write account total=50 --key ada; "$TUPLED_BIN" work ask --result answer -- echo 7 &',
        "tupled read account total=40 --wait 0; grep -x 7 printed",
    ),
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typescript")
    (folder / "node_modules").mkdir()
    (folder / "node_modules/tupled").symlink_to(PACKAGE)
    sources = {block: folder / f"{block.page.replace('/', '-')}-{block.line}.mts" for block in BLOCKS}
    for block, source in sources.items():
        source.write_text(block.code if "connect(" in block.code else PRELUDE + block.code)
    options = ["--strict", "--target", "es2022", "--module", "nodenext"]
    subprocess.run([PACKAGE / "node_modules/.bin/tsc", *options, *sources.values()], cwd=folder, check=True)
    return {block: source.with_suffix(".mjs") for block, source in sources.items()}


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_the_block_runs(block, programs, tmp_path):
    before, after = GIVEN.get(block.section, ("", ""))
    run = "until_it_waits node" if "for await" in block.code else "node"
    sandbox.run(f"{before}\n{run} '{programs[block]}' > printed\n{after}", tmp_path)


def test_the_stock_clients_blocks_run_in_turn(tmp_path):
    (tmp_path / "node_modules").symlink_to(PACKAGE / "node_modules")
    writer, worker = (block.code for block in blocks("js") if block.page == "docs/redis-clients.md")
    (tmp_path / "writer.mjs").write_text(writer)
    (tmp_path / "worker.mjs").write_text(worker)
    sandbox.run("node writer.mjs; node worker.mjs; tupled count job | grep '\"count\":0'", tmp_path)


TASKS = """
import tupled

app = tupled.App()

@app.task(name="square")
def square(n: int) -> int:
    return n * n

@app.task(name="join")
def join(parts: list[int]) -> str:
    raise NotImplementedError("Node.js runs it")

if __name__ == "__main__":
    print(join.submit(square.map([2, 3])).result(wait="60s"))
"""
NODE_WORKER = """
import { connect, Worker } from "tupled";
const space = await connect();
new Worker(space, "join", async ({ data }) => {
  const twice = await space.submit("square", { n: await space.submit("square", { n: data.parts[0] }) });
  return [...data.parts, await twice.result()].join("+");
});
"""


def test_python_and_node_run_each_others_jobs(tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/tupled").symlink_to(PACKAGE)
    (tmp_path / "tasks.py").write_text(TASKS)
    (tmp_path / "worker.mjs").write_text(NODE_WORKER)
    tools = Path(sys.executable).parent
    workers = f"node worker.mjs & '{tools}/tupled-worker' tasks:app --processes 1 &"
    sandbox.run(f"{workers}\n'{sys.executable}' tasks.py | grep -x 4+9+256", tmp_path)


def test_nothing_is_given_to_a_section_that_has_gone():
    assert GIVEN.keys() <= {block.section for block in BLOCKS}

"""Operations a second, beside Redis, beanstalkd and PostgreSQL."""

import re
import subprocess
from collections.abc import Iterator
from functools import partial

from harness import Beanstalkd, Bench, Figures, Postgres, Redis, Result, Row, Tupled

from ._entries import DATA, NUMBERED, WRITE, XADD, fill, index, mode


def run(bench: Bench) -> Iterator[Result]:
    for durable in (False, True):
        yield from pipelined(bench, durable)
    yield from cycle(bench)
    yield by_field(bench)
    yield from library(bench)


def pipelined(bench: Bench, durable: bool) -> Iterator[Row]:
    # A multiple of what is in flight, or redis-benchmark sends more than it is asked to.
    count = bench.size(1_000_000, 1600)

    def ours() -> Figures:
        with Tupled(bench, durable=durable) as server:
            write = bench.redis_benchmark(server, count, *WRITE)
            server.expect(count)
            take = bench.redis_benchmark(server, count, "TAKE", "main", "job", "{}")
            server.expect(0)
            fill(bench, server, count)
            claim = bench.redis_benchmark(server, count, "CLAIM", "main", "job", "{}", "lease", "10m")
            server.expect(count, "job", "state", "claimed")
        return _joined(write=write, claim=claim, take=take)

    def theirs() -> Figures:
        with Redis(bench, durable=durable) as server:
            write = bench.redis_benchmark(server, count, *XADD)
            server.expect(count, "XLEN", "jobs")
            server.call("XGROUP", "CREATE", "jobs", "workers", "0")
            claim = bench.redis_benchmark(
                server, count, "XREADGROUP", "GROUP", "workers", "w", "COUNT", "1", "STREAMS", "jobs", ">"
            )
            server.expect(count, "XPENDING", "jobs", "workers")
            bench.load(server, count, "repeat", "RPUSH", "list", DATA, connections=4, pipeline=200)
            take = bench.redis_benchmark(server, count, "LPOP", "list")
            server.expect(0, "LLEN", "list")
        return _joined(write=write, claim=claim, take=take)

    sides = bench.medians(ours, theirs, close=not durable)
    for work, beside, goal in [("write", "XADD", 1.2), ("claim", "XREADGROUP", 2), ("take", "LPOP", 0.8)]:
        left, right = (
            {name.split()[1]: value for name, value in side.items() if name.startswith(work)} for side in sides
        )
        yield Row(f"{work}, pipelined, {mode(durable)}", f"Redis {beside}", left, right, at_least=goal)


def _joined(**works: Figures) -> Figures:
    return {f"{work} {name}": value for work, figures in works.items() for name, value in figures.items()}


def cycle(bench: Bench) -> Iterator[Row]:
    count = bench.size(60_000, 100)

    def ours() -> Figures:
        with Tupled(bench, durable=True) as server:
            figures = bench.load(server, count, "cycle", "tupled", connections=50)
            server.expect(0)
            return figures

    def redis() -> Figures:
        with Redis(bench, durable=True) as server:
            server.call("XGROUP", "CREATE", "jobs", "workers", "0", "MKSTREAM")
            return bench.load(server, count, "cycle", "redis", connections=50)

    def beanstalkd() -> Figures:
        with Beanstalkd(bench) as server:
            return bench.load(server, count // 10, "cycle", "beanstalkd", connections=50)

    tupled, streams, tubes = bench.medians(ours, redis, beanstalkd)
    yield Row("write, claim and ack, durable", "Redis Streams", tupled, streams, at_least=1.2)
    yield Row("write, claim and ack, durable", "beanstalkd `-f 0`", tupled, tubes, at_least=5)


TAKE_SQL = """\\set i :i + 1
\\set n ((:i * 50 + :client_id) * 2654435761) % {entries}
DELETE FROM jobs WHERE id = (
    SELECT id FROM jobs WHERE data @> jsonb_build_object('n', :n::int) ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
) RETURNING data;
"""


def by_field(bench: Bench) -> Row:
    entries, each = bench.size(1_000_000, 1000), bench.size(200, 2)

    def ours() -> Figures:
        with Tupled(bench, durable=True) as server:
            fill(bench, server, entries)
            index(server)
            take = ["repeat", f"--among={entries}", "TAKE", "main", "job", '{"n":<n>}']
            figures = bench.load(server, entries // 10, *take, connections=50)
            server.expect(entries - entries // 10)
            return figures

    with Postgres(bench) as postgres:
        data = "'" + NUMBERED.replace("<n>", "' || n || '") + "'"
        postgres.sql(
            "CREATE TABLE jobs (id bigserial PRIMARY KEY, data jsonb NOT NULL)",
            f"INSERT INTO jobs (data) SELECT ({data})::jsonb FROM generate_series(0, {entries - 1}) n",
            "CREATE INDEX ON jobs USING gin (data jsonb_path_ops)",
            "VACUUM ANALYZE jobs",
            "CHECKPOINT",
        )
        script = postgres.folder / "take.sql"
        script.write_text(TAKE_SQL.format(entries=entries))
        rounds = iter(range(bench.runs))

        def theirs() -> Figures:
            before = next(rounds) * each
            options = ["-n", "-M", "prepared", "-c", "50", "-t", str(each), "-D", f"i={before}", "-f", str(script)]
            command = [str(postgres.programs / "pgbench"), *postgres.login, *options, "postgres"]
            rate = re.findall(
                r"tps = ([\d.]+)", subprocess.run(command, check=True, capture_output=True, text=True).stdout
            )
            left = int(postgres.sql("SELECT count(*) FROM jobs"))
            if left != entries - 50 * (before + each):
                raise RuntimeError(f"PostgreSQL has {left} rows left, so some takes found nothing")
            return {"rate": float(rate[0])}

        tupled, table = bench.medians(ours, theirs)
    return Row(f"take by field among {entries:,}, durable", "PostgreSQL", tupled, table, at_least=8)


def library(bench: Bench) -> Iterator[Row]:
    count = bench.size(500_000, 1000)

    def side(durable: bool, *work: str) -> Figures:
        with Tupled(bench, durable=durable) as server:
            figures = bench.load(server, count, *work, connections=50, pipeline=16)
            server.expect(count)
            return figures

    for durable in (False, True):
        sides = partial(side, durable, "client"), partial(side, durable, "repeat", *WRITE)
        client, plain = bench.medians(*sides, close=True)
        yield Row(
            f"write by the Rust library, pipelined, {mode(durable)}",
            "plain RESP on tupled",
            client,
            plain,
            at_least=0.7,
        )

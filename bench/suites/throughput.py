"""Operations a second, beside Redis, beanstalkd and PostgreSQL."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from harness import Beanstalkd, Bench, Figures, Part, Postgres, Redis, Result, Row, Tupled, parts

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
        return parts(write=write, claim=claim, take=take)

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
        return parts(write=write, claim=claim, take=take)

    for work, beside, goal in [("write", "XADD", 2), ("claim", "XREADGROUP", 3.5), ("take", "LPOP", 1)]:
        title = f"{work}, pipelined, {mode(durable)}"
        yield Row(title, f"Redis {beside}", Part(ours, work), Part(theirs, work), at_least=goal)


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

    yield Row("write, claim and ack, durable", "Redis Streams", ours, redis, at_least=1.4)
    yield Row("write, claim and ack, durable", "beanstalkd `-f 0`", ours, beanstalkd, at_least=5)


TAKE_SQL = """\\set i :i + 1
\\set n ((:i * 50 + :client_id) * 2654435761) % {entries}
DELETE FROM jobs WHERE id = (
    SELECT id FROM jobs WHERE data @> jsonb_build_object('n', :n::int) ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
) RETURNING data;
"""


@contextmanager
def table_of(bench: Bench, entries: int) -> Iterator[Postgres]:
    with Postgres(bench) as postgres:
        data = "'" + NUMBERED.replace("<n>", "' || n || '") + "'"
        postgres.sql(
            "CREATE TABLE jobs (id bigserial PRIMARY KEY, data jsonb NOT NULL)",
            f"INSERT INTO jobs (data) SELECT ({data})::jsonb FROM generate_series(0, {entries - 1}) n",
            "CREATE INDEX ON jobs USING gin (data jsonb_path_ops)",
            "VACUUM ANALYZE jobs",
            "CHECKPOINT",
        )
        (postgres.folder / "take.sql").write_text(TAKE_SQL.format(entries=entries))
        yield postgres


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

    rounds = itertools.count()

    def theirs() -> Figures:
        postgres, before = bench.shared(table_of, entries), next(rounds) * each
        options = [
            "-n",
            "-M",
            "prepared",
            "-c",
            50,
            "-t",
            each,
            "-D",
            f"i={before}",
            "-f",
            postgres.folder / "take.sql",
        ]
        output, used = bench.generate(
            postgres, 50 * each, postgres.programs / "pgbench", *postgres.login, *options, "postgres"
        )
        left = int(postgres.sql("SELECT count(*) FROM jobs"))
        if left != entries - 50 * (before + each):
            raise RuntimeError(f"PostgreSQL has {left} rows left, so some takes found nothing")
        return {"rate": float(re.findall(r"tps = ([\d.]+)", output)[0]), **used}

    return Row(f"take by field among {entries:,}, durable", "PostgreSQL", ours, theirs, at_least=10)


def library(bench: Bench) -> Iterator[Row]:
    count = bench.size(500_000, 1000)

    def side(durable: bool, *work: str) -> Figures:
        with Tupled(bench, durable=durable) as server:
            figures = bench.load(server, count, *work, connections=50, pipeline=16)
            server.expect(count)
            # Here the generator is what is on trial.
            return {"client": figures.pop("generator"), **figures}

    for durable in (False, True):
        sides = partial(side, durable, "client"), partial(side, durable, "repeat", *WRITE)
        work = f"write by the Rust library, pipelined, {mode(durable)}"
        yield Row(work, "plain RESP on tupled", *sides, at_least=0.85)

import enum
import math
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, timedelta
from decimal import Decimal
from http import HTTPStatus
from typing import Literal

import pytest

import tupled
from tupled import _json


class Fit(enum.Enum):
    CROP = "crop"


@dataclass
class Size:
    w: int
    h: float | None = None


@dataclass
class Resize:
    file: str
    sizes: list[Size]
    fit: Fit = Fit.CROP
    corner: tuple[int, int] = (0, 0)
    named: dict[str, Size] = field(default_factory=dict)
    quality: Literal["low", "high"] = "low"


def test_nested_dataclasses_come_back_equal(space):
    job = Resize("a.png", [Size(640), Size(800, 0.5)], corner=(3, 4), named={"icon": Size(16)})
    space.write("job", job)
    assert space.take("job", {"sizes": [Size(640), {}], "fit": Fit.CROP}).data_as(Resize) == job


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"sizes": []}, "data has no 'file', which Resize needs"),
        ({"file": "a", "sizes": [{"w": "wide"}]}, "data['sizes'][0]['w'] is 'wide', which does not fit int"),
        ({"file": "a", "sizes": [], "corner": [1]}, "data['corner'] is [1]"),
        ({"file": "a", "sizes": [], "fit": "squash"}, "does not fit Fit"),
        ({"file": "a", "sizes": [], "quality": "best"}, "data['quality'] is 'best'"),
    ],
)
def test_data_that_does_not_fit_a_dataclass_names_the_place(data, message):
    with pytest.raises(tupled.Invalid) as refusal:
        tupled.Entry({"data": data}).data_as(Resize)
    assert message in refusal.value.message


def test_a_dataclass_ignores_extra_fields():
    assert tupled.Entry({"data": {"w": 1.0, "later": True}}).data_as(Size) == Size(1)


def test_numbers_and_key_order_survive_a_restart(connect, durable_server):
    data = {"z": 2**53 + 1, "y": 2**64 - 1, "x": 1.0, "w": -0.0, "v": 10**40, "u": [], "t": {}, "s": "\0🌍"}
    space = connect(durable_server.url)
    space.write("number", data)
    durable_server.restart()
    assert repr(space.take("number", {"z": 2**53 + 1}).data) == repr(data)


@pytest.mark.parametrize("number", ["1e400", "-1E+400", "1e-400", f"1{'0' * 400}.5", f"0.{'0' * 230}1e-99", "1e-320"])
def test_a_number_beyond_a_float_is_exact_among_many_fractions(number):
    *_, last = _json.decode(f"[{'0.25,' * 2000}{number}]".encode())
    assert last == (1e-320 if number == "1e-320" else Decimal(number))


@pytest.mark.parametrize("recursion_limit", [1000, 10**6])
def test_a_value_among_many_is_written_or_refused_as_it_is_alone(recursion_limit):
    def outcome(values):
        try:
            return _json.encode(values, "data").removeprefix("[").replace('"pad",', "")
        except tupled.Invalid as refusal:
            return refusal.message.partition("]")[2]

    keys = [0, -17, 1.5, 1e-7, 1e22, True, False, None, math.nan, (), "17", "true", "sha256", date(2030, 1, 2)]
    values = [{key: 1} for key in keys] + [CIRCLE, math.inf, b"", {1}, Decimal("0.10"), HTTPStatus.OK, 10**5000, "é"]
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(recursion_limit)
    try:
        assert [outcome(["pad"] * 100 + [value])[-40:] for value in values] == [outcome([v])[-40:] for v in values]
    finally:
        sys.setrecursionlimit(usual)


def test_a_number_beyond_a_float_is_never_rounded(space):
    try:
        space.write("number", [Decimal("1e400"), Decimal("1e-400")])
    except tupled.Invalid:
        assert space.count() == 0
    else:
        assert space.take("number").data == [Decimal("1e400"), Decimal("1e-400")]


def test_times_are_datetimes_and_durations_may_be_timedeltas(space):
    space.atomic([{"op": "write", "type": "job", "data": {}, "ttl": timedelta(hours=1)}])
    space.write("job", {}, ttl=timedelta(hours=1))
    for entry in space.take("job", limit=2, min=2, wait=timedelta(minutes=1)):
        assert entry.expires_at - entry.written_at == timedelta(hours=1)
        assert entry.written_at.tzinfo == UTC
        assert (entry.key, entry.priority, entry.attempts) == (None, 0, 0)


def test_a_large_entry_comes_back_whole(space):
    data = {"text": "é" * 400_000}
    space.write("big", data)
    assert space.take("big").data == data


def test_list_pages_to_the_end_by_itself(space):
    space.atomic([{"op": "write", "type": "job", "data": {"n": n}} for n in range(2100)])
    assert [entry.data["n"] for entry in space.list("job")] == list(range(2100))


CIRCLE = []
CIRCLE.append(CIRCLE)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, math.nan]}, "data['a'][1] is nan"),
        ({"a": -math.inf}, "data['a'] is -inf"),
        ({"a": Decimal("NaN")}, "data['a'] is NaN"),
        ({"a": b"bytes"}, "data['a'] has the type bytes"),
        ({"a": {b"one"}}, "has the type bytes"),
        ({"a": timedelta(1)}, "has the type timedelta"),
        ({"a": {1: "one"}}, "data['a'] has the key 1"),
        ({"a": "\ud800"}, "lone surrogate"),
        (CIRCLE, "contains itself"),
        (Size, "has the type type"),
        ("text", "object"),
        (None, "object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_is_not_json_is_refused_with_its_place(space, data, message):
    with pytest.raises(tupled.Invalid) as refusal:
        space.write("job", data)
    assert message in refusal.value.message
    assert space.count() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ttl": 30}, "with a unit"),
        ({"ttl": timedelta(seconds=-1)}, "not negative"),
        ({"key": 7}, "key must be a string"),
        ({"priority": 1.5}, "priority"),
        ({"priorty": 1}, "did you mean priority"),
        ({"wait": "1s"}, "no option"),
    ],
)
def test_a_bad_option_is_refused(space, options, message):
    with pytest.raises(tupled.Invalid, match=message):
        space.write("job", {}, **options)
    assert space.count() == 0


def test_an_oversized_entry_is_refused_and_the_client_goes_on(space):
    with pytest.raises(tupled.Limit, match=r"^data") as refusal:
        space.write("big", {"text": "x" * 2_000_000})
    assert refusal.value.exceeded == "size"
    assert space.count() == 0


def test_a_request_so_large_that_the_server_hangs_up_is_not_resent(space):
    with pytest.raises(tupled.Limit):
        space.write("big", {"text": "x" * 70_000_000})
    assert space.count() == 0


def test_rdf_and_link_options_go_out_as_plain_text(connect, proxy):
    space = connect(proxy.url)
    turtle, where = '<urn:a> <urn:b> "c" .', "{ ?s ?p ?o }"
    # What the server makes of them is for its own tests.
    with suppress(tupled.Invalid):
        space.write("note", turtle, format="turtle", graph="urn:g")
    with suppress(tupled.Invalid):
        space.read("note", where=where, mediation=True, scope="all", wait=0)
    with suppress(tupled.Invalid):
        space.query(f"ASK {where}")
    assert proxy.sent("write")[0][2:8] == ["note", turtle, "format", "turtle", "graph", "urn:g"]
    assert proxy.sent("read")[0][2:] == ["note", "{}", "where", where, "mediation", "true", "scope", "all"]
    assert proxy.sent("query")[0][2:] == [f"ASK {where}"]


@pytest.mark.parametrize("pattern", ['{"w": 640}', 640])
def test_a_pattern_that_no_entry_could_match_is_refused(space, pattern):
    with pytest.raises(tupled.Invalid, match="pattern must be a dict"):
        space.take("job", pattern, wait=0)

"""Values that JSON lacks go out in their usual form, and come back as the class that the caller names."""

import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path
from uuid import UUID

import pydantic
import pytest

import tupled

NOON = datetime(2030, 1, 2, 12, 0, 0, 250, tzinfo=UTC)
ID = UUID(int=7)


class Colour(enum.Enum):
    RED = "red"


class Camera(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)
    serial: UUID = pydantic.Field(alias="serialNumber")
    bought: datetime


@dataclass
class Photo:
    taken: datetime
    day: date
    hour: time
    id: UUID
    file: Path
    tags: set[str]
    sizes: frozenset[int]
    shares: dict[Colour, int]
    camera: Camera | None


CAMERA = Camera(serialNumber=ID, bought=NOON)
PHOTO = Photo(
    NOON, NOON.date(), NOON.time(), ID, Path("a/b.png"), set("dcba"), frozenset([10, 9]), {Colour.RED: 1}, CAMERA
)


def test_common_classes_are_written_in_their_usual_form_and_read_back(space):
    space.write("photo", PHOTO)
    entry = space.take("photo", {"id": ID, "tags": set("abcd"), "day": {"$gte": date(2030, 1, 1)}}, wait=0)
    assert entry.data == {
        "taken": "2030-01-02T12:00:00.000250+00:00",
        "day": "2030-01-02",
        "hour": "12:00:00.000250",
        "id": "00000000-0000-0000-0000-000000000007",
        "file": "a/b.png",
        "tags": ["a", "b", "c", "d"],
        "sizes": [9, 10],
        "shares": {"red": 1},
        "camera": {"serialNumber": str(ID), "bought": "2030-01-02T12:00:00.000250Z"},
    }
    assert entry.data_as(Photo) == PHOTO


def test_a_pydantic_model_may_be_the_whole_data(space):
    space.write("camera", CAMERA)
    assert space.take("camera").data_as(Camera) == CAMERA


@pytest.mark.parametrize(
    ("data", "shape", "message"),
    [
        ({"serialNumber": "x"}, Camera, "data does not fit Camera"),
        (["soon"], list[datetime], "data[0] does not fit datetime"),
        ([7], list[UUID], "data[0] is 7, which does not fit UUID"),
    ],
)
def test_data_that_does_not_fit_the_class_is_invalid(data, shape, message):
    with pytest.raises(tupled.Invalid) as refusal:
        tupled.Entry({"data": data}).data_as(shape)
    assert message in refusal.value.message

"""The fan-in recipe counts every part, however many there are and whichever of them die."""

import pytest

import tupled
from pages import blocks

[RECIPE] = [block for block in blocks("python") if block.section == "docs/patterns.md#fan-in"]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [(range(250), (sum(n * n for n in range(250)), 0)), (["two", "three"], (0, 2)), ([], (0, 0))],
    ids=["more than a page", "all die", "none"],
)
def test_the_recipe_ends_with_the_whole_sum(numbers, expected, tupled_space):
    names = {"tupled": tupled, "space": tupled_space}
    exec(RECIPE.code, names)
    total, dead = names["sum_of_squares"]("another", numbers)
    assert (total, len(dead)) == expected

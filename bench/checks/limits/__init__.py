"""The stated limits from both sides, and the cost of work below them."""

"""Stands for a costly function, such as a model. It sees each file of reviews once."""

import re
from itertools import pairwise
from typing import Any

from words import WEIGHTS


def score(row: dict[str, Any]) -> dict[str, Any]:
    if row["text"] is None:
        raise ValueError("the review has no text")
    words = ["", *re.findall("[a-z]+", row["text"].lower())]
    mood = sum(WEIGHTS.get(word, 0) * (-1 if before == "not" else 1) for before, word in pairwise(words))
    return {**row, "mood": mood}

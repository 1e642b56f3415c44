"""An edit here changes the scores, so Flumen computes them again."""

WEIGHTS = {"bright": 1, "broken": -3, "flimsy": -2, "good": 1, "long": 1, "quick": 1, "quiet": 1, "sturdy": 2}

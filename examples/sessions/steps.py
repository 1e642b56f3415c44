"""The pipeline's own functions."""

import re
from typing import Any

DEVICES = {"robot": r"bot|crawler", "tablet": r"ipad|tablet", "phone": r"mobile|iphone"}


def with_device(event: dict[str, Any]) -> dict[str, Any]:
    """Replaces what a browser says of itself by a kind of device."""
    agent = event.pop("agent") or ""
    kinds = (kind for kind, pattern in DEVICES.items() if re.search(pattern, agent, re.IGNORECASE))
    return {**event, "device": next(kinds, "desktop")}

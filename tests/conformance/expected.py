"""Where the golden files are, and the JSON form of the values in them."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "files"


def described(value):
    """An example, a feature list's steps or an array, as JSON values that pin every bit."""
    if isinstance(value, dict):
        return {name: described(item) for name, item in value.items()}
    if not isinstance(value, np.ndarray):
        return [described(step) for step in value]
    flat = value.ravel().tolist()
    if value.dtype.kind in "fc":
        flat = [item.tobytes() for item in value.ravel()]
    flat = [item.hex() if isinstance(item, bytes) else item for item in flat]
    return {"dtype": value.dtype.name, "shape": list(value.shape), "values": flat}

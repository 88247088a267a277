"""Running a target. A round's number is its seed, so any finding can be run again alone."""

import warnings
from random import Random

from tests.fuzz.files import framing, manifests
from tests.fuzz.payloads import examples, pngs, tensors

TARGETS = {target.__name__: target for target in (framing, examples, tensors, pngs, manifests)}


def run_round(target, number, folder):
    """Returns how many cases it tried. Anything that it raises is a finding."""
    with warnings.catch_warnings(action="ignore"):
        return TARGETS[target](Random(f"{target} {number}"), folder)

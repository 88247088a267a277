"""What the steps of a dataset share during one pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NoReturn

from tfrio.compat._seeds import run_traced
from tfrio.compat.errors import InvalidArgumentError, OpError


@dataclass(frozen=True, eq=False)
class Run:
    """One pass, as one step sees it.

    Attributes:
        skip: None, unless `ignore_errors` comes later. A step then calls it with an error instead
            of raising, because a Python generator cannot go on after it has raised.
        place: The branches that lead to this step from the end of the pipeline.
        calls: For each place, the numbers of its function's calls, which choose its random draws.
            As in TensorFlow, they go on through `repeat`, and start again with each iterator.
    """

    skip: Callable[[Any], None] | None = None
    place: tuple[int, ...] = ()
    calls: dict[tuple[int, ...], Iterator[int]] = field(default_factory=dict)

    def branch(self, number: int) -> Run:
        """Return the run for one of this step's sources."""
        return replace(self, place=(*self.place, number))

    def counting_in(self, step: str) -> Run:
        """Return the run for the source of a step that goes by position, so none may be lost."""

        def refuse(error: Exception) -> NoReturn:
            message = f"{error}. Dropping it would shift {step}: use ignore_errors before {step}"
            raise InvalidArgumentError(message) from error

        return self if self.skip is None else replace(self, skip=refuse)

    def trace(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return this step's function with its calls numbered."""
        numbers = self.calls.setdefault(self.place, count())
        return lambda element: run_traced(next(numbers), function, element)

    def map(self, function: Callable[[Any], Any], elements: Iterable[Any]) -> Iterator[Any]:
        """Yield `function` of each element. With `skip`, those for which it fails are left out."""
        for element in elements:
            try:
                result = function(element)
            except OpError as error:
                if self.skip is None:
                    raise
                self.skip(error)
            else:
                yield result

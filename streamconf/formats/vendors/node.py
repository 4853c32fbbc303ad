"""Reading a payload's fields, however they are spelled, with errors that say where."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from streamconf.errors import InputError

Scale = float | Literal["log"]
"""The confidence that stands for certainty, such as 1 or 100; or "log" for what is really a log score."""

_ROUNDING = 1.005  # decoders that add up in integers overshoot certainty, as with 1.0006
_FIELDLESS = (str, bytes, list, int, float, type(None))


class Node:
    """A place in a payload, be that parsed JSON or an SDK's object.

    `node["start_time"]` also finds startTime and StartTime, and a field that is absent gives an empty node. The
    methods read a value as a type; if it is not one, `InputError` names the field.
    """

    __slots__ = ("_name", "_parent", "scale", "value")

    def __init__(self, value: Any, parent: "Node | None" = None, name: str | int = "", scale: Scale | None = None):
        self.value, self._parent, self._name, self.scale = value, parent, name, scale

    def __bool__(self) -> bool:
        """Whether it is there at all."""
        return self.value is not None

    def __getitem__(self, name: str) -> "Node":
        holder = self.value
        if type(holder) is dict or isinstance(holder, Mapping):  # the first test is several times quicker
            if name in holder:
                return Node(holder[name], self, name)
            for spelling in _spellings(name):
                if spelling in holder:
                    return Node(holder[spelling], self, spelling)
        elif not isinstance(holder, _FIELDLESS):
            return Node(getattr(holder, name, None), self, name)
        return Node(None, self, name)

    def has_any(self, names: tuple[str, ...]) -> bool:
        """Whether any of these fields is there."""
        if type(self.value) is dict and _all_spellings(names).isdisjoint(self.value):
            return False
        return any(self[name] for name in names)

    def each(self) -> list["Node"]:
        if self.value is None:
            return []
        if isinstance(self.value, str | bytes | Mapping) or not isinstance(self.value, Iterable):
            raise self.error("is not a list")
        return [Node(item, self, index) for index, item in enumerate(self.value)]

    def text(self) -> str:
        """The text without the space around it; empty if absent."""
        if isinstance(self.value, str):
            return self.value.strip()
        if self.value is None:
            return ""
        raise self.error("is not text")

    def name(self) -> str | None:
        """An identifier, which vendors write as text or as a number."""
        return str(self.value) if isinstance(self.value, int) else self.text() or None

    def flag(self) -> bool:
        if isinstance(self.value, str) and self.value.lower() in ("true", "false"):
            return self.value.lower() == "true"
        if self.value not in (None, True, False):
            raise self.error("is neither true nor false")
        return bool(self.value)

    def number(self, unit: float = 1) -> float | None:
        """The number, which may be written as text, in units of `unit`."""
        if self.value is None or self.value == "":
            return None
        try:
            number = float(self.value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or isinstance(self.value, bool):
            raise self.error("is not a number")
        return number / unit

    def confidence(self) -> float | None:
        try:
            return rescale(self.number(), 1)[1]
        except ValueError:
            raise self.error(f"is {self.number():g}, not between 0 and 1") from None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._path().lstrip('.') or 'the payload'} {problem}")

    def _path(self) -> str:
        if self._parent is None:
            return str(self._name)
        return self._parent._path() + (f"[{self._name}]" if isinstance(self._name, int) else f".{self._name}")


@functools.cache
def _spellings(name: str) -> tuple[str, ...]:
    pascal = "".join(part[:1].upper() + part[1:] for part in name.split("_"))
    return tuple(dict.fromkeys((name, pascal[:1].lower() + pascal[1:], pascal)))


@functools.cache
def _all_spellings(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(spelling for name in names for spelling in _spellings(name))


def rescale(value: float | None, scale: Scale | None) -> tuple[float | None, float | None]:
    """What a recognizer calls confidence, as a score and a confidence. Off the scale, it raises `ValueError`.

    The scale is never guessed from the value: on a scale of 100, a 1 would pass for certainty.
    """
    if value is None or scale == "log":
        return value, None
    top = scale or 1
    if not 0 <= value <= top * _ROUNDING:
        raise ValueError(
            f"is not between 0 and {top:g}; set the confidence scale (--confidence-scale) to 100, 1000 or log"
        )
    return None, min(value / top, 1.0)

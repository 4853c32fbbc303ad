"""W3C EMMA: one interpretation, a ranked `one-of`, or a `group` or `sequence` of either."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from streamconf.errors import InputError
from streamconf.events import Hypothesis
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import heard, markup, one_turn
from streamconf.formats.vendors.node import Node

SIGNS = "an <emma:emma> element"

_CONTAINERS = ("interpretation", "one-of", "group", "sequence")
_NOT_MEANING = ("derived-from", "info", "model", "lattice", "literal", "annotation", "grammar-active", "parameters")
_MILLISECONDS = 1000


def read(payload: Node) -> list[Segment]:
    lists = list(_lists(markup.parse(payload.value, "emma")))
    if not lists:
        raise InputError("the EMMA document holds no interpretation")
    return one_turn([_segment(interpretations) for interpretations in lists])


def _lists(container: Element) -> Iterator[list[Element]]:
    """The N-best list of each stretch of input. Nested lists run on, in their order."""
    for child in _children(container):
        if child.tag in ("group", "sequence"):
            yield from _lists(child)
        else:
            yield list(_interpretations(child))


def _interpretations(element: Element) -> Iterator[Element]:
    if element.tag == "interpretation":
        yield element
    elif element.tag != "one-of":
        raise InputError(f"an <emma:{element.tag}> among alternatives cannot be ranked")
    else:
        for child in _children(element):
            yield from _interpretations(child)


def _children(container: Element) -> Iterator[Element]:
    """What a container says of the input holds for all that is in it. Its confidence is on a scale of its own."""
    shared = {name: value for name, value in container.attrib.items() if name != "confidence"}
    for child in container:
        if child.tag in _CONTAINERS:
            child.attrib = shared | child.attrib
            yield child


def _segment(interpretations: list[Element]) -> Segment:
    if not interpretations:
        raise InputError("an <emma:one-of> holds no interpretation")
    nbest, meanings = [], []
    for one in interpretations:
        if one.find("lattice") is not None and not one.get("tokens"):
            raise InputError("an <emma:lattice> is not read; ask the recognizer for an N-best list")
        confidence = markup.attribute(one, "confidence").confidence()
        nbest.append(Hypothesis(" ".join(one.get("tokens", "").split()), confidence=confidence))
        literal = " ".join(one.findtext("literal", one.text or "").split())
        meanings.append(markup.meaning(literal, (part for part in one if part.tag not in _NOT_MEANING), confidence))
    first = interpretations[0]
    start, end, duration = (
        markup.attribute(first, name).number(_MILLISECONDS) for name in ("start", "end", "duration")
    )
    silent, uninterpreted = (first.get(name) in ("true", "1") for name in ("no-input", "uninterpreted"))
    segment = heard(
        nbest,
        start=start if duration is None else 0,
        end=end if duration is None else duration,
        meanings=meanings if any(one.intent or one.slots for one in meanings) else (),
        status="no_input" if silent else "no_match" if uninterpreted else None,
        dtmf=first.get("mode") == "dtmf" or None,
    )
    if segment.result:
        segment.result.time, segment.result.audio = start if end is None else end, first.get("signal")
    return segment

"""What NLSML and EMMA share: XML read safely by local names, and application XML as a meaning."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from streamconf.errors import InputError
from streamconf.events import Meaning, Value
from streamconf.formats.vendors import ForeignError
from streamconf.formats.vendors.node import Node, Scale, rescale

_MAX_INTENT = 256
_OPENING = re.compile(r"[\s\ufeff\xef\xbb\xbf]*(?=<)")


def parse(document: object, root: str) -> Element:
    """The tree under `root`, without namespaces. A document that declares entities is refused."""
    if not isinstance(document, str | bytes):
        raise ForeignError
    text = document if isinstance(document, str) else document.decode("latin-1")
    if not (opening := _OPENING.match(text)):
        raise ForeignError
    # ElementTree's own quick parser has no way to refuse entities, so expat feeds its tree builder directly.
    parser, builder = expat.ParserCreate(namespace_separator="}"), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entity
    try:
        parser.Parse(document[opening.end() :], True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"not well-formed XML: {error}") from None
    tree = builder.close()
    for element in tree.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.attrib:
            element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    if tree.tag != root:
        raise ForeignError
    return tree


def _refuse_entity(*declaration: object) -> None:
    raise InputError("the XML has entities of its own, which are never expanded")


def attribute(element: Element, name: str) -> Node:
    return Node(element.get(name), name=f"the {name} of <{element.tag}>")


def scores(element: Element, scale: Scale | None) -> tuple[float | None, float | None]:
    """An element's `confidence` as a score and a confidence, of which one at most is there."""
    node = attribute(element, "confidence")
    try:
        return rescale(node.number(), scale)
    except ValueError as error:
        raise node.error(f"({node.text()}) {error}") from None


def content(element: Element) -> str:
    return " ".join(" ".join(element.itertext()).split())


def meaning(text: str, elements: Iterable[Element], confidence: float | None) -> Meaning:
    """Plain `text` is an intent. Otherwise each innermost element is a slot, named by its path, or the `intent`."""
    slots: dict[str, Value | None] = {}
    counts: dict[str, int] = {}
    for path, value in _leaves(elements, ""):
        counts[path] = counts.get(path, 0) + 1
        slots[path if counts[path] == 1 else f"{path}.{counts[path]}"] = value
    intent = str(slots.pop("intent", "") or ("" if slots else text))
    if len(intent) > _MAX_INTENT:
        intent, slots["value"] = "", intent
    return Meaning(intent or None, slots or None, confidence)


def _leaves(elements: Iterable[Element], prefix: str) -> Iterator[tuple[str, str]]:
    for element in elements:
        if len(element):
            yield from _leaves(element, f"{prefix}{element.tag}.")
        elif text := content(element):
            yield prefix + element.tag, text

"""NLSML, the result of MRCP v1 and v2: the XML alone, or the whole RECOGNITION-COMPLETE message."""

import re
from typing import Literal
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from streamconf.events import Hypothesis, Meaning, Word
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import failure, heard, markup
from streamconf.formats.vendors.node import Node, Scale

SIGNS = "a <result> element, alone or in an MRCP message"

_MRCP = re.compile(r"^[^<\n]*\bMRCP/([12])\.0\b", re.MULTILINE)
_HEADER = re.compile(r"^[ \t]*([\w-]+)[ \t]*:(.*)", re.MULTILINE)
_BODY = re.compile(r"^[ \t]*<|\Z", re.MULTILINE)
# Completion causes by name, as v1 and v2 number them differently. A partial match is not a match.
_CAUSES: dict[str, Literal["no_input", "no_match"] | None] = {
    "success": None,
    "success-maxtime": None,
    "no-input-timeout": "no_input",
    **dict.fromkeys(("no-match", "no-match-maxtime", "partial-match", "partial-match-maxtime"), "no_match"),
    **dict.fromkeys(("recognition-timeout", "hotword-maxtime", "too-much-speech-timeout"), "no_match"),
    "speech-too-early": "no_match",
}
_NUMBERED = {"000": "success", "001": "no-match", "002": "no-input-timeout", "003": "recognition-timeout"}  # in both
_BARE_CAUSE = re.compile(r"\s*Completion-Cause:([^\n]*+)\s*")  # what FreeSWITCH passes on where there is no body


def read(payload: Node) -> list[Segment]:
    document = payload.value
    text = document.decode("latin-1") if isinstance(document, bytes) else document
    if isinstance(text, str) and text.lstrip().startswith("%3C"):  # as Asterisk can pass it on
        document = text = unquote(text)
    if isinstance(text, str) and (bare := _BARE_CAUSE.fullmatch(text)):
        return [_result(Element("result"), None, _status(bare[1]))]
    if not isinstance(text, str) or not (version := _MRCP.search(text, 0, body := next(_BODY.finditer(text)).start())):
        return [_result(markup.parse(document, "result"), payload.scale, None)]
    headers = {name.lower(): value.strip() for name, value in _HEADER.findall(text[:body])}
    if not re.search("RECOGNITION-COMPLETE|INTERPRETATION-COMPLETE", text[:body]):
        return []  # a request, a response or START-OF-INPUT
    status = _status(headers.get("completion-cause", "no Completion-Cause"))
    tree = markup.parse(document[body:], "result") if body < len(text) else Element("result")
    segment = _result(tree, payload.scale or (100 if version[1] == "1" else 1), status)
    if segment.result:
        address = headers.get("waveform-uri") or headers.get("waveform-url") or ""
        segment.result.audio = address.removeprefix("<").partition(">")[0] or None
    return [segment]


def _status(cause: str) -> Literal["no_input", "no_match"] | None:
    name = cause.strip().lstrip("0123456789 ").lower() or _NUMBERED.get(cause.strip(), "")
    if name not in _CAUSES:
        raise failure(Node(cause.strip()))
    return _CAUSES[name]


def _result(tree: Element, scale: Scale | None, status: Literal["no_input", "no_match"] | None) -> Segment:
    interpretations = tree.findall("interpretation")
    first = interpretations[0] if interpretations else tree
    if _says(first, "noinput"):
        status = status or "no_input"
    elif _says(first, "nomatch") or not interpretations:
        status = status or "no_match"
    nbest, meanings = [], []
    for interpretation in interpretations:
        if _says(interpretation, "noinput") or _says(interpretation, "nomatch"):
            continue
        inputs = interpretation.findall("input")
        scored = next((one for one in (interpretation, *inputs) if one.get("confidence")), interpretation)
        score, confidence = markup.scores(scored, scale)
        nbest.append(Hypothesis(" ".join(map(markup.content, inputs)), score, confidence))
        meanings.append(_meaning(interpretation.findall("instance"), confidence))
    nested = [one for whole in first.findall("input") for one in whole.findall("input")]
    words = [Word(markup.content(one), confidence=markup.scores(one, scale)[1]) for one in nested]
    return heard(
        nbest,
        words,
        meanings=meanings if any(one.intent or one.slots for one in meanings) else (),
        status=status,
        ends_turn=True,
        dtmf=any(one.get("mode") == "dtmf" for one in first.iter("input")) or None,
    )


def _says(interpretation: Element, outcome: str) -> bool:
    if next(interpretation.iter(outcome), None) is None:  # nearly always, and far quicker than a path
        return False
    return any(interpretation.find(path) is not None for path in (outcome, f"input//{outcome}"))


def _meaning(instances: list[Element], confidence: float | None) -> Meaning:
    """Nuance's SWI_ keys are bookkeeping, and its SWI_meaning repeats the others where there are any."""
    text = " ".join(filter(None, (one.findtext("SWI_meaning", one.text or "").strip() for one in instances)))
    keys = [key for one in instances for key in one if not key.tag.startswith("SWI_")]
    return markup.meaning(" ".join(text.split()), keys, confidence)

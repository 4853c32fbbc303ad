"""Twilio: what `<Gather>` sends to its action URL, as a form or as the fields parsed from one."""

from urllib.parse import parse_qsl

from streamconf.events import Hypothesis
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, heard
from streamconf.formats.vendors.node import Node

SIGNS = "'SpeechResult', 'Digits' or 'CallSid'"


def read(payload: Node) -> list[Segment]:
    if isinstance(payload.value, str | bytes):
        form = payload.value if isinstance(payload.value, str) else payload.value.decode(errors="replace")
        payload = Node(dict(parse_qsl(form.strip().removeprefix("?"), keep_blank_values=True)))
    if payload["UnstableSpeechResult"] or payload["StableSpeechResult"]:
        return []
    speech, digits = payload["SpeechResult"].text(), payload["Digits"].name()
    if not (payload["SpeechResult"] or payload["Digits"]):
        if not payload["CallSid"]:
            raise ForeignError
        if payload["CallStatus"].value not in (None, "in-progress"):  # the call's start or end, not silence
            return []
    if digits and not speech:
        segment = heard([Hypothesis(digits)], ends_turn=True, recognizer="twilio", dtmf=True)
    else:
        answer = Hypothesis(speech, confidence=payload["Confidence"].confidence())
        segment = heard([answer], ends_turn=True, recognizer="twilio")
    if segment.result:
        segment.result.call = payload["CallSid"].text()
        segment.result.caller = payload["To" if payload["Direction"].text().startswith("outbound") else "From"].name()
    return [segment]

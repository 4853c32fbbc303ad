"""HTTP, for dialogs that cannot speak ZeroMQ: post an event or a vendor's payload, and get the reply."""

import asyncio
import base64
import hmac
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl
from xml.etree.ElementTree import Element, SubElement, tostring

import msgspec
from aiohttp import web

from streamconf.errors import EventError, InputError, SetupError
from streamconf.events import (
    MAX_MESSAGE_BYTES,
    Ack,
    AnyEvent,
    Decision,
    Error,
    Event,
    Reply,
    Result,
    decode,
    decode_json,
    encode,
)
from streamconf.formats.payloads import RecognizerError, complete, parse
from streamconf.formats.turns import join_turn
from streamconf.formats.vendors.node import Scale
from streamconf.sidecar.addresses import host_and_port, is_loopback
from streamconf.sidecar.dispatcher import Dispatcher

_Reader = Callable[[web.Request, bytes], Event | None]

_STATUS = {
    "unauthorized": 401, "forbidden": 403, "timeout": 408, "turn_conflict": 409, "too_large": 413, "internal": 500,
}  # fmt: skip
_MSGPACK = ("application/msgpack", "application/x-msgpack", "application/vnd.msgpack")
_FORM = "application/x-www-form-urlencoded"
_REPLIES = ("json", "msgpack", "xml", "action")
_OPTIONS = ("token", "reply", "confidence_scale")  # in a query, these are no fields of the result
_BODY_WITHIN = 10.0  # seconds; a recognizer's result is stale long before
_QUICK_BYTES = 16_384  # a vendor's payload of this size is read in about a millisecond
_MAX_MESSAGES = 5000  # in one post: as many as a result may have words
_MAX_FIELDS = 512  # of a form: twice the features that a result may have
_UNESCAPED_NUMBER = re.compile(r" [0-9]+")  # what a URL makes of +15550100
_NOT_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


async def start_http(dispatcher: Dispatcher, address: str, token: str | None) -> web.AppRunner:
    """Listen on "host:port", or on loopback given only a port, until the runner's `cleanup`.

    With a `token`, every request must carry it. An address that is unusable, or that is off loopback and has no
    token, raises `SetupError`.
    """
    host, port = host_and_port(address)
    if token is not None and not token.strip():
        raise SetupError("the HTTP token is empty")
    if token is None and not is_loopback(host):
        raise SetupError(f"HTTP on {address} can be reached from other machines, so it needs a token")
    app = web.Application(client_max_size=MAX_MESSAGE_BYTES + 1)
    app.router.add_post("/events", _handler(dispatcher, token, _event))
    app.router.add_post("/payloads/{format}", _handler(dispatcher, token, _payload))
    # No access log, as a query may hold a caller's number or the token; and no inflating past the size limit.
    runner = web.AppRunner(app, access_log=None, logger=_log, auto_decompress=False, shutdown_timeout=1.0)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        await runner.cleanup()
        raise SetupError(f"cannot listen for HTTP on {address}: {error.strerror or error}") from None
    return runner


def _handler(
    dispatcher: Dispatcher, token: str | None, read: _Reader
) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        try:
            _admit(request, token)
            body = await _body(request)
            event = read(request, body) if len(body) <= _QUICK_BYTES else await asyncio.to_thread(read, request, body)
        except EventError as error:
            return _response(request, dispatcher.refuse(error))
        return _response(request, Ack() if event is None else await dispatcher.handle(event))

    return handle


def _admit(request: web.Request, token: str | None) -> None:
    # Any page that is open on this machine can post to loopback. Browsers say so on every POST, and pages cannot
    # prevent that, not even under a name of their own that resolves to this address.
    if "Origin" in request.headers:
        raise EventError("forbidden", "requests from web pages are refused: leave out the Origin header")
    if token is not None and not hmac.compare_digest(_offered_token(request), _bytes(token)):
        raise EventError("unauthorized", "give the token as a bearer token, a basic password or `token` in the query")
    if request.query.get("reply", "json") not in _REPLIES:
        raise EventError("invalid", f"`reply` is one of {', '.join(_REPLIES)}")


def _offered_token(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return _bytes(credentials.strip())
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return _bytes(request.query.get("token", ""))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


async def _body(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= MAX_MESSAGE_BYTES:
            if request.content.is_eof():  # it came with the headers, and needs no timer
                return await request.read()
            async with asyncio.timeout(_BODY_WITHIN):
                return await request.read()
    except web.HTTPRequestEntityTooLarge:
        pass
    except TimeoutError:
        raise EventError("timeout", f"the body did not arrive within {_BODY_WITHIN:g} s") from None
    except (ConnectionError, web.RequestPayloadError):
        raise EventError("malformed", "the body was cut short") from None
    raise EventError("too_large", f"the body is past the limit of {MAX_MESSAGE_BYTES:,} bytes")


def _event(request: web.Request, body: bytes) -> Event:
    if request.content_type in _MSGPACK:
        return decode(body)
    # curl calls everything a form unless it is told otherwise.
    if request.content_type != _FORM or body.lstrip().startswith(b"{"):
        return decode_json(body)
    try:
        fields = _fields(dict(parse_qsl(body.decode().strip(), errors="strict", max_num_fields=_MAX_FIELDS)))
    except ValueError:
        raise EventError("malformed", f"a form is UTF-8, with at most {_MAX_FIELDS} fields") from None
    if "text" in fields:
        fields["nbest"] = [{"text": fields.pop("text")}]
    if "intent" in fields:
        fields["meanings"] = [{"intent": fields.pop("intent")}]
    event: Event = _converted({"type": "result", **fields}, AnyEvent)
    return event


def _payload(request: web.Request, body: bytes) -> Result | None:
    """The one turn that all the final segments in a body make, if it has any."""
    if not body.strip():
        raise EventError("invalid", "the body is empty: post the recognizer's payload")
    with suppress(msgspec.MsgspecError, RecursionError):  # counting is quick; what is no array is the reader's to judge
        if len(msgspec.json.decode(body, type=list[msgspec.Raw])) > _MAX_MESSAGES:
            raise EventError("too_large", f"a post is one turn, of at most {_MAX_MESSAGES:,} messages")
    given = _fields({name: value for name, value in request.query.items() if name not in _OPTIONS})
    typed = _converted({"call": "-", **given}, Result)
    fields = {name: getattr(typed, name, None) for name in given}  # `complete` names those that no result has
    try:
        results = []
        for segment in parse(request.match_info["format"], body, _scale(request.query.get("confidence_scale"))):
            if segment.result is not None:
                if not (segment.result.call or "call" in fields):
                    raise InputError("this format names no call: give `call` in the query")
                complete(segment, {"call": segment.result.call, **fields})
                results.append(segment.result)
        return join_turn(results) if results else None
    except InputError as error:
        raise EventError("recognizer_failed" if isinstance(error, RecognizerError) else "invalid", str(error)) from None


def _fields(flat: Mapping[str, str]) -> dict[str, Any]:
    """An event's fields from a form or a query, where an empty value is none and `feature_NAME` is a feature."""
    fields: dict[str, Any] = {}
    for name, value in flat.items():
        if value and name.startswith("feature_"):
            fields.setdefault("features", {})[name.removeprefix("feature_")] = _number_or_text(value)
        elif value and name != "features":
            fields[name] = value
    if _UNESCAPED_NUMBER.fullmatch(fields.get("caller", "")):
        fields["caller"] = f"+{fields['caller'][1:]}"
    return fields


def _number_or_text(value: str) -> float | str:
    try:
        return msgspec.json.decode(value, type=float)
    except msgspec.MsgspecError:
        return value


def _converted(fields: dict[str, Any], kind: Any) -> Any:
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise EventError("invalid", str(error)[:300]) from None


def _scale(name: str | None) -> Scale | None:
    scales: dict[str | None, Scale | None] = {None: None, "1": 1, "100": 100, "1000": 1000, "log": "log"}
    if name not in scales:
        raise InputError("`confidence_scale` is 1, 100, 1000 or log")
    return scales[name]


def _response(request: web.Request, reply: Reply) -> web.Response:
    form = request.query.get("reply", "msgpack" if request.content_type in _MSGPACK else "json")
    if form == "msgpack":
        body, kind = encode(reply), _MSGPACK[0]
    elif form == "xml":
        body, kind = _xml(reply), "application/xml"
    elif form == "action":
        word = reply.action if isinstance(reply, Decision) else "error" if isinstance(reply, Error) else "ack"
        body, kind = word.encode(), "text/plain"
    else:
        body, kind = msgspec.json.encode(reply), "application/json"
    status = _STATUS.get(reply.code, 400) if isinstance(reply, Error) else 200
    # Some clients send a URL's password only when they are challenged.
    headers = {"WWW-Authenticate": 'Basic realm="streamconf"'} if status == 401 else None
    return web.Response(body=body, status=status, content_type=kind, headers=headers)


def _xml(reply: Reply) -> bytes:
    """For VoiceXML's <data>, which reads nothing else: the reply's plain fields as attributes, and its slots within."""
    fields = msgspec.to_builtins(reply)
    meaning = fields.get("meaning") or {}
    root = Element(fields.pop("type"), _attributes({**fields, "intent": meaning.get("intent")}))
    for name, value in meaning.get("slots", {}).items():
        SubElement(root, "slot", _attributes({"name": name, "value": value}))
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _attributes(fields: Mapping[str, object]) -> dict[str, str]:
    return {
        name: _NOT_XML.sub("\ufffd", value) if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in fields.items()
        if isinstance(value, str | int | float)
    }


def _without_quotes(record: logging.LogRecord) -> bool:
    """aiohttp's exceptions quote the request that it could not parse, so only their names are logged."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args = "an HTTP request failed: %s", (record.exc_info[0].__name__,)
        record.exc_info = None
    return True


_log = logging.getLogger("streamconf.http")
_log.addFilter(_without_quotes)

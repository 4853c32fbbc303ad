import asyncio
import gzip
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import aiohttp
import msgpack
import pytest

from streamconf import Engine, Model
from streamconf.errors import SetupError
from streamconf.events import MAX_MESSAGE_BYTES
from streamconf.sidecar import http
from streamconf.sidecar.dispatcher import Dispatcher

PAGE = (Path(__file__).parents[2] / "docs/http.md").read_text()
YES = {"type": "result", "call": "c1", "nbest": [{"text": "yes"}], "confidence": 0.82}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Served:
    def __init__(self, dispatcher, port, session):
        self.dispatcher, self.port, self.session, self.results = dispatcher, port, session, []
        dispatcher.engine.watchers.append(lambda result, *_: self.results.append(result))

    async def raw(self, path="/events", **request):
        async with self.session.post(f"http://127.0.0.1:{self.port}{path}", **request) as response:
            return response.status, await response.read()

    async def post(self, path="/events", **request):
        status, body = await self.raw(path, **request)
        return status, json.loads(body)

    async def exchange(self, request):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(request)
        status = await reader.readline()
        writer.close()
        return int(status.split()[1])


@pytest.fixture
async def dispatcher():
    dispatcher = Dispatcher(Engine(Model.fixed(0.6)))
    yield dispatcher
    await dispatcher.close()


@pytest.fixture
async def served(dispatcher, request):
    runner = await http.start_http(dispatcher, "0", getattr(request, "param", None))
    ((host, port),) = runner.addresses
    assert host == "127.0.0.1"
    async with aiohttp.ClientSession() as session:
        yield Served(dispatcher, port, session)
    await runner.cleanup()


def deepgram(text, confidence, final=True):
    return {"is_final": final, "channel": {"alternatives": [{"transcript": text, "confidence": confidence}]}}


def nlsml(text, confidence):
    return f'<result><interpretation confidence="{confidence}"><input>{text}</input></interpretation></result>'


async def test_json_messagepack_and_forms_share_one_call(served):
    weak = YES | {"confidence": 0.2}
    first = (await served.post(json=weak))[1]
    packed = await served.raw(data=msgpack.packb(weak), headers={"Content-Type": "application/msgpack"})
    third = (await served.post(data={"call": "c1", "text": "yes", "confidence": "0.2", "state": ""}))[1]
    actions = [one["action"] for one in (first, msgpack.unpackb(packed[1]), third)]
    assert actions == ["reprompt", "reprompt", "reject"]
    assert await served.post(data={"type": "end", "call": "c1"}) == (200, {"type": "ack"})
    assert not served.dispatcher.engine.calls.live


async def test_json_is_read_although_curl_calls_it_a_form(served):
    assert await served.raw("/events?reply=action", data=json.dumps(YES), headers=FORM) == (200, b"accept")


async def test_a_form_gives_typed_fields_and_features(served):
    form = {"call": "12", "turn": "3", "text": "Zürich & co", "intent": "fly", "sensitive": "true"}
    await served.post(data=form | {"feature_snr": "12.5", "feature_line": "007"})
    (result,) = served.results
    assert (result.call, result.turn, result.text, result.sensitive) == ("12", 3, "Zürich & co", True)
    assert (result.meanings[0].intent, result.features) == ("fly", {"snr": 12.5, "line": "007"})


async def test_xml_keeps_text_as_text(served):
    text = '"/><evil a="&\x00'
    event = YES | {"nbest": [{"text": text}], "meanings": [{"intent": "fly", "slots": {"to <": "Oslo", "n": 2}}]}
    decision = ElementTree.fromstring((await served.raw("/events?reply=xml", json=event))[1])
    assert (decision.tag, decision.get("action"), decision.get("intent")) == ("decision", "accept", "fly")
    assert decision.get("text") == text.replace("\x00", "\ufffd")
    assert [slot.attrib for slot in decision] == [{"name": "to <", "value": "Oslo"}, {"name": "n", "value": "2"}]


async def test_the_segments_of_one_post_are_one_turn(served):
    messages = [deepgram("do not", 0.2), deepgram("cancel", 0.9, final=False), deepgram("cancel my order", 0.9)]
    _, decision = await served.post("/payloads/deepgram?call=c1&state=menu&turn=4", json=messages)
    assert (decision["action"], decision["text"], decision["turn"]) == ("reprompt", "do not cancel my order", 4)
    assert served.results[0].state == "menu"
    assert await served.post("/payloads/deepgram?call=c1", json=messages[1]) == (200, {"type": "ack"})


async def test_a_large_payload_is_read_too(served):
    _, decision = await served.post("/payloads/deepgram?call=c1", json=[deepgram("on and on", 0.9)] * 500)
    assert (decision["action"], len(decision["text"].split())) == ("accept", 1500)
    assert (await served.post("/payloads/deepgram?call=c1", json=[{}] * 5001))[0] == 413


async def test_twilio_names_its_call_and_caller(served):
    form = {"CallSid": "CA1", "From": "+15550100", "SpeechResult": "Boston.", "Confidence": "0.9"}
    _, decision = await served.post("/payloads/twilio", data=form)
    assert (decision["call"], decision["action"], served.results[0].caller) == ("CA1", "accept", "+15550100")


async def test_a_scale_can_be_given(served):
    _, decision = await served.post("/payloads/nlsml?call=c1&confidence_scale=100", data=nlsml("yes", 1))
    assert decision["confidence"] == 0.01


@pytest.mark.parametrize(
    ("path", "sent", "code", "names"),
    [
        ("/events", {"data": b"{"}, "malformed", "truncated"),
        ("/events", {"data": gzip.compress(b"{}"), "headers": {"Content-Encoding": "gzip"}}, "malformed", "JSON"),
        ("/events", {"data": b"call=c1&text=%ff", "headers": FORM}, "malformed", "UTF-8"),
        ("/events", {"data": {"call": "c1", "confidence": "82"}}, "invalid", "confidence"),
        ("/events", {"data": {"call": "c1", "confidence": "nan"}}, "invalid", "confidence"),
        ("/events", {"data": {"text": "yes"}}, "invalid", "call"),
        ("/events?reply=yaml", {"json": YES}, "invalid", "reply"),
        ("/payloads/nuance?call=c1", {"data": b"{}"}, "invalid", "unknown format"),
        ("/payloads/vosk?call=c1", {"json": deepgram("yes", 0.9)}, "invalid", "looks like deepgram"),
        ("/payloads/deepgram", {"json": deepgram("yes", 0.9)}, "invalid", "`call`"),
        ("/payloads/deepgram?call=c1&stat=x", {"json": deepgram("yes", 0.9)}, "invalid", "'stat'"),
        ("/payloads/deepgram?call=c1&turn=x", {"json": deepgram("yes", 0.9)}, "invalid", "turn"),
        ("/payloads/deepgram?call=c1", {"json": {"err_code": "X", "err_msg": "no"}}, "recognizer_failed", "no"),
        ("/payloads/nlsml?call=c1&confidence_scale=7", {"data": nlsml("yes", 1)}, "invalid", "confidence_scale"),
    ],
)
async def test_bad_requests_are_named_counted_and_change_nothing(served, path, sent, code, names):
    status, error = await served.post(path, **sent)
    assert (status, error["code"]) == (400, code)
    assert names in error["message"]
    assert served.dispatcher.errors == {code: 1}
    assert not served.dispatcher.engine.calls.live


async def test_a_retry_is_answered_again_and_a_conflict_refused(served):
    event = YES | {"turn": 0}
    assert await served.post(json=event) == await served.post(json=event)
    assert await served.raw("/events?reply=action", json=event | {"confidence": 0.1}) == (409, b"error")


async def test_too_large_a_body_is_refused_unread_or_as_it_grows(served):
    head = b"POST /events HTTP/1.1\r\nHost: x\r\n"
    assert await served.exchange(head + b"Content-Length: %d\r\n\r\n" % (MAX_MESSAGE_BYTES + 1)) == 413
    chunks = (b"100000\r\n" + b" " * 2**20 + b"\r\n") * 9
    assert await served.exchange(head + b"Transfer-Encoding: chunked\r\n\r\n" + chunks) == 413


async def test_a_body_that_never_comes_is_given_up(served, monkeypatch):
    monkeypatch.setattr(http, "_BODY_WITHIN", 0.01)
    assert await served.exchange(b"POST /events HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n") == 408


@pytest.mark.parametrize("origin", ["https://example.org", "null", "http://127.0.0.1"])
async def test_web_pages_are_refused(served, origin):
    assert (await served.post(json=YES, headers={"Origin": origin}))[0] == 403
    assert not served.results


@pytest.mark.parametrize("served", ["s3:cré t"], indirect=True)
@pytest.mark.parametrize(("token", "status"), [("s3:cré t", 200), ("s3", 401), ("", 401)])
async def test_the_token_goes_in_a_header_a_password_or_the_query(served, token, status):
    basic = aiohttp.encode_basic_auth("any", token)
    for given in {"headers": {"Authorization": f"Bearer {token}"}}, {"headers": {"Authorization": basic}}:
        assert (await served.post(json=YES, **given))[0] == status
    assert (await served.post(f"/payloads/deepgram?call=c&token={quote(token)}", json=deepgram("a", 1)))[0] == status
    assert len(served.results) == (3 if status == 200 else 0)


@pytest.mark.parametrize(
    ("address", "token", "names"),
    [("0.0.0.0:0", None, "needs a token"), ("[::]:0", None, "needs a token"), ("0", " ", "empty"), ("x", None, "'x'")],
)
async def test_unusable_settings_are_refused(dispatcher, address, token, names):
    with pytest.raises(SetupError, match=names):
        await http.start_http(dispatcher, address, token)


async def test_a_port_in_use_is_named(served):
    with pytest.raises(SetupError, match=f"{served.port}.*in use"):
        await http.start_http(served.dispatcher, str(served.port), None)


async def test_nothing_of_a_request_is_logged(served, caplog):
    caplog.set_level(logging.DEBUG)
    await served.post("/payloads/deepgram?call=c1&caller=secret", json=deepgram("secret", 0.9))
    assert await served.exchange(b"POST /events?caller=secret a secret HTTP/1.1\r\n\r\n") == 400
    assert "an HTTP request failed" in caplog.text
    assert "secret" not in caplog.text


def sample(language, containing):
    return next(code for code in re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL) if containing in code)


async def run_agi(port, recognized):
    """Plays Asterisk's side of AGI, and gives the commands that set variables."""
    script = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", sample("python", "streamconf.agi")),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"SIDECAR": f"127.0.0.1:{port}"},
    )
    script.stdin.write(b"agi_uniqueid: 17.1\nagi_callerid: +15550100\nagi_accountcode: \nagi_arg_1: city\n\n")
    commands = []
    async for line in script.stdout:
        commands.append(line.decode().strip())
        value = f" ({quote(recognized)})" if line.startswith(b"GET") else ""
        script.stdin.write(f"200 result=1{value}\n".encode())
    assert await script.wait() == 0
    return [command.removeprefix("SET VARIABLE ") for command in commands[1:]]


async def test_the_agi_recipe(served):
    assert await run_agi(served.port, nlsml('São\n"Paulo"', 0.9)) == [r'ANSWER "São \"Paulo\""', "ACTION accept"]
    assert (served.results[0].call, served.results[0].caller) == ("17.1", "+15550100")
    assert await run_agi(served.port, "") == ['ANSWER ""', "ACTION reprompt"]
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        assert await run_agi(dead.getsockname()[1], "") == ['ANSWER ""', "ACTION reject"]


async def test_the_request_of_the_voicexml_recipe(served):
    data = ElementTree.fromstring(sample("xml", "<data")).find(".//data")
    form = dict(zip(data.get("namelist").split(), ("c1", "city", "new york", "0.7"), strict=True))
    _, reply = await served.raw(data.get("src").partition("8750")[2], data=form)
    assert ElementTree.fromstring(reply).get("action") == "accept"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_first_sample_through_serve(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = sample("sh", "serve").replace("8750", str(port)) + "kill $!; wait"
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    done = subprocess.run(["sh", "-c", script], env=environment, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(sample("json", "decision")).items() <= json.loads(done.stdout).items()


async def test_a_number_is_one_caller_whether_or_not_its_plus_is_escaped(served):
    for plus in ("+", "%2B"):
        await served.post(data=f"call=c1&text=yes&caller={plus}15550100", headers=FORM)
    assert [result.caller for result in served.results] == ["+15550100"] * 2


async def test_an_empty_payload_is_called_so(served):
    assert "the body is empty" in (await served.post("/payloads/deepgram?call=c1"))[1]["message"]

"""Each way in which ZeroMQ loses a message or lets a stranger in, on loopback and files of the test's own."""

import asyncio
import grp
import os
import socket
import stat

import msgpack
import pytest
import zmq
import zmq.asyncio
import zmq.auth

from streamconf import Client, Model, Publisher, Sidecar
from streamconf.errors import EventError, SetupError
from streamconf.events import as_event
from streamconf.sidecar.clients.replay import LiveReplay
from streamconf.sidecar.zeromq import sockets
from streamconf.sidecar.zeromq.keys import Key, make_keys
from streamconf.sidecar.zeromq.sockets import Access

MODEL = Model.fixed(0.5)
ANY_PORT = "tcp://127.0.0.1:*"


def result(call="c", text="yes"):
    return {"type": "result", "call": call, "nbest": [{"text": text}], "confidence": 0.9}


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def counted(sidecar, name, least=1):
    await until(lambda: sidecar.status().counts[name] >= least)


@pytest.fixture
def peer():
    """Makes plain pyzmq sockets."""
    context, made = zmq.asyncio.Context(), []

    def make(kind, endpoint, **options):
        made.append(context.socket(kind))
        for name, value in {"linger": 0, "rcvtimeo": 30_000, **options}.items():
            setattr(made[-1], name, value)
        made[-1].connect(endpoint)
        return made[-1]

    yield make
    context.destroy(0)


@pytest.fixture
def keys(tmp_path):
    make_keys(tmp_path / "keys", ["dialog", "stranger"])
    (tmp_path / "keys/allowed/stranger.key").rename(tmp_path / "stranger.key")
    return tmp_path / "keys"


async def test_a_stalled_subscriber_is_counted_and_costs_another_nothing(tmp_path, peer, monkeypatch):
    monkeypatch.setattr(sockets, "QUEUE", 50)
    async with Sidecar(MODEL, decisions=f"ipc://{tmp_path}/d") as sidecar:
        peer(zmq.SUB, sidecar.decisions, subscribe=b"decision/", rcvhwm=1)
        healthy = peer(zmq.SUB, sidecar.decisions, subscribe=b"")
        await until(lambda: sidecar._links.broadcast.look() == 2)
        for number in range(200):
            await sidecar.decide(result(f"c{number}", "x" * 20_000))
            assert (await healthy.recv_multipart())[0] == f"decision/c{number}/".encode()
        assert sidecar.status().counts["subscriber_stalls"] >= 1


async def test_a_client_that_stops_reading_is_counted_and_costs_another_nothing(tmp_path, peer, monkeypatch):
    monkeypatch.setattr(sockets, "QUEUE", 50)
    async with (
        Sidecar(MODEL, requests=f"ipc://{tmp_path}/r") as sidecar,
        Client(sidecar.requests, deadline=30) as other,
    ):
        stalled = peer(zmq.DEALER, sidecar.requests, rcvhwm=1)
        for number in range(200):
            await stalled.send(msgpack.packb(result(f"c{number}", "x" * 20_000)))
        await counted(sidecar, "messages", 200)
        assert (await other.decide(result())).action == "accept"
        missed = sidecar.status().counts["undeliverable"]
        assert missed > 0
        for _ in range(200 - missed):
            await stalled.recv()
        assert not await stalled.poll(50)


async def test_a_publisher_may_come_late_and_restart(tmp_path):
    events = f"ipc://{tmp_path}/e"
    async with Sidecar(MODEL, events=events, decisions=f"ipc://{tmp_path}/d") as sidecar:
        assert not sidecar.status().ready
        assert sidecar.status().troubles == [f"the publisher at {events} is not connected"]
        for run in (1, 2):
            with Publisher(events, wait=30) as publisher:
                assert await asyncio.to_thread(publisher.send, result(f"c{run}"))
                await counted(sidecar, "unsubscribed", run)
                await until(lambda: sidecar.status().ready)
            await counted(sidecar, "disconnects", run)


async def test_a_flood_of_frames_is_one_message_and_others_are_answered(tmp_path, peer):
    async with (
        Sidecar(MODEL, requests=f"ipc://{tmp_path}/r") as sidecar,
        Client(sidecar.requests, deadline=30) as other,
    ):
        flooder = peer(zmq.DEALER, sidecar.requests)
        await flooder.send_multipart([b""] * 20_000 + [msgpack.packb(result("flood"))])
        assert (await other.decide(result())).action == "accept"
        assert msgpack.unpackb((await flooder.recv_multipart())[-1])["call"] == "flood"
        assert sidecar.status().counts["overlong_messages"] == 1


def test_an_oversized_event_is_not_published_and_leaves_no_gap(tmp_path):
    large = result() | {"nbest": [{"text": "x" * 32_000}] * 300}
    with Publisher(f"ipc://{tmp_path}/e", wait=0) as publisher:
        with pytest.raises(EventError, match="the limit is"):
            publisher.send(large)
        assert publisher._next == 0


async def test_ipc_files_are_closed_to_others_whatever_the_umask(tmp_path):
    group = grp.getgrgid(os.getegid())
    umask = os.umask(0)
    try:
        async with Sidecar(MODEL, requests=f"ipc://{tmp_path}/r", status_socket=tmp_path / "s"):
            assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
        async with Sidecar(MODEL, requests=f"ipc://{tmp_path}/r", group=group.gr_name):
            found = (tmp_path / "r").stat()
            assert (stat.S_IMODE(found.st_mode), found.st_gid) == (0o660, group.gr_gid)
    finally:
        os.umask(umask)
    with pytest.raises(SetupError, match="no group 'no-such-group'"):
        await Sidecar(MODEL, requests=f"ipc://{tmp_path}/r", group="no-such-group").__aenter__()
    assert not list(tmp_path.iterdir())


async def test_an_ipc_path_is_taken_only_from_the_dead(tmp_path):
    path = tmp_path / "r"
    sidecar = Sidecar(MODEL, requests=f"ipc://{path}")
    path.write_text("notes")
    with pytest.raises(SetupError, match="not a socket"):
        await sidecar.__aenter__()
    assert path.read_text() == "notes"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(path))
        other.listen()
        with pytest.raises(SetupError, match="in use"):
            await sidecar.__aenter__()
    async with sidecar, Client(sidecar.requests, deadline=30) as client:
        with pytest.raises(SetupError, match="in use"):
            await Sidecar(MODEL, requests=sidecar.requests).__aenter__()
        assert (await client.decide(result())).action == "accept"


# These are only checked as text: no socket is made, so nothing is bound or dialled even if the guard were to fail.
@pytest.mark.parametrize(
    "host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1", "127.0.0.1.example", "127.0.0.1:0;192.0.2.1"]
)
def test_tcp_off_loopback_needs_a_key_or_consent(host, keys):
    with pytest.raises(SetupError, match="off loopback"):
        Access().check(f"tcp://{host}:5555")
    Access(insecure=True).check(f"tcp://{host}:5555")
    Access(Key.of_sidecar(keys)).check(f"tcp://{host}:5555")


@pytest.mark.parametrize("endpoint", ["5555", "ws://127.0.0.1:1", "ipc://@abstract", "tcp://127.0.0.1:99999", "ipc://"])
def test_other_endpoints_are_refused(endpoint):
    with pytest.raises(SetupError):
        Access(insecure=True).check(endpoint)


async def test_every_way_of_opening_a_socket_passes_the_guard(tmp_path, monkeypatch):
    for module in ("zeromq.sockets", "server"):  # loopback plays the part of a network
        monkeypatch.setattr(f"streamconf.sidecar.{module}.is_loopback", lambda host: False)
    with socket.create_server(("127.0.0.1", 0)) as ours:
        own = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        ways = [{"requests": ANY_PORT}, {"decisions": ANY_PORT}, {"events": own, "decisions": f"ipc://{tmp_path}/d"}]
        for way in [*ways, {"metrics": "127.0.0.1:0"}, {"http": "127.0.0.1:0", "http_token": "t"}]:
            with pytest.raises(SetupError, match="off loopback"):
                await Sidecar(MODEL, **way).__aenter__()
        with pytest.raises(SetupError, match="off loopback"):
            await Client(own).decide(result())
        with pytest.raises(SetupError, match="off loopback"):
            Publisher(ANY_PORT)
        with pytest.raises(SetupError, match="off loopback"):
            LiveReplay(requests=own, events=None, decisions=None, timeout=1).__enter__()
    async with (
        Sidecar(MODEL, requests=ANY_PORT, insecure=True) as sidecar,
        Client(sidecar.requests, insecure=True, deadline=30) as client,
    ):
        assert (await client.decide(result())).action == "accept"


async def test_a_peer_without_an_allowed_key_gets_nothing(keys, peer):
    def curve(name):
        public, secret = zmq.auth.load_certificate(keys / f"{name}.key_secret")
        server = zmq.auth.load_certificate(keys / "sidecar.key")[0]
        return {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": server}

    async with Sidecar(MODEL, requests=ANY_PORT, decisions=ANY_PORT, keys=keys) as sidecar:
        outsiders = [peer(zmq.SUB, sidecar.decisions, subscribe=b"", **options) for options in ({}, curve("stranger"))]
        outsiders += [peer(zmq.DEALER, sidecar.requests, **options) for options in ({}, curve("stranger"))]
        for asker in outsiders[2:]:
            asker.send(msgpack.packb(result("intruder")))
        await counted(sidecar, "handshakes_failed", 4)
        listener = peer(zmq.SUB, sidecar.decisions, subscribe=b"", **curve("dialog"))
        await until(sidecar._links.broadcast.look)
        async with Client(sidecar.requests, key=keys / "dialog.key_secret", deadline=30) as client:
            assert (await client.decide(result())).action == "accept"
        assert (await listener.recv_multipart())[0] == b"decision/c/"
        assert not any([await outsider.poll(20) for outsider in outsiders])
        assert sidecar.status().counts["messages"] == 1


async def test_a_key_that_is_allowed_later_gets_in_without_a_restart(keys, tmp_path):
    async with (
        Sidecar(MODEL, requests=ANY_PORT, keys=keys) as sidecar,
        Client(sidecar.requests, key=keys / "stranger.key_secret", deadline=0.1) as client,
    ):
        assert (await client.decide(result())).reason == "unreachable"
        await counted(sidecar, "handshakes_failed")
        (tmp_path / "stranger.key").rename(keys / "allowed/stranger.key")
        await sidecar.reload()
        async with asyncio.timeout(30):
            while (await client.decide(result())).action != "accept":
                pass


async def test_only_an_allowed_publisher_is_heard(keys, tmp_path):
    with Publisher(ANY_PORT, key=keys / "stranger.key_secret", wait=0) as stranger:
        events = stranger.endpoint
        async with Sidecar(MODEL, events=events, decisions=ANY_PORT, keys=keys) as sidecar:
            await counted(sidecar, "handshakes_failed")
            assert not stranger.send(result("intruder"))
            stranger.close()

            def replay():
                key = keys / "dialog.key_secret"
                with LiveReplay(requests=None, events=events, decisions=sidecar.decisions, timeout=30, key=key) as live:
                    return [reply.action for _, reply in live.run([as_event(result())])]

            for _ in range(2):  # the second is a publisher that has restarted
                assert await asyncio.to_thread(replay) == ["accept"]
            assert sidecar.status().decided == 2


async def test_keys_that_cannot_work_are_refused(keys):
    with pytest.raises(SetupError, match="would be lost"):
        make_keys(keys, ["dialog"])
    with pytest.raises(SetupError, match="cannot name a peer"):
        make_keys(keys, ["../up"])
    with pytest.raises(SetupError, match="holds no secret-key"):
        Key.of_peer(keys / "allowed/dialog.key")
    assert stat.S_IMODE((keys / "dialog.key_secret").stat().st_mode) == 0o600
    (keys / "dialog.key_secret").chmod(0o644)
    with pytest.raises(SetupError, match="open to every user"):
        Key.of_peer(keys / "dialog.key_secret")
    (keys / "allowed/dialog.key").unlink()
    with pytest.raises(SetupError, match="lists no key"):
        await Sidecar(MODEL, requests=ANY_PORT, keys=keys).__aenter__()

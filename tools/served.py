"""A real `streamconf serve` process, and synthetic traffic for it."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count, groupby
from operator import itemgetter
from pathlib import Path

import zmq

from streamconf.events import Event, Ping, Reply, encode
from streamconf.sidecar.outgoing import decode_reply, outgoing
from tools.processes import STREAMCONF
from tools.synthetic import calls


class Served:
    """Runs for the length of a `with` block. Its sockets and `serve.log` are in `folder`."""

    def __init__(self, folder: Path, *options: object) -> None:
        self.log, self.status_socket = folder / "serve.log", folder / "status"
        self._requests = f"ipc://{folder}/requests"
        self._options = ["--requests", self._requests, "--status-socket", self.status_socket, *options]

    def __enter__(self) -> "Served":
        with ExitStack() as stack, self.log.open("ab") as log:
            command = [*STREAMCONF, "serve", *map(str, self._options)]
            self.process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(self.process.terminate)
            self.socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.DEALER))
            self.socket.linger, self.socket.reconnect_ivl, self.socket.rcvtimeo = 0, 10, 60_000
            self.socket.connect(self._requests)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def wait(self) -> None:
        """Until it answers."""
        self.socket.send(encode(Ping(call="ready")))
        while not self.socket.poll(50):
            if self.process.poll() is not None:
                raise RuntimeError(f"the sidecar did not start:\n{self.log.read_text()[-2000:]}")
        self.socket.recv()

    def ask(self, event: Event) -> Reply:
        self.socket.send(encode(event))
        return decode_reply(self.socket.recv())

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def traffic(lines: int, seed: int = 0) -> Iterator[Event]:
    """Unlabelled calls without end on so many lines at once, for the sidecar to stamp. Callers call three times."""
    events = chain.from_iterable(calls(seed * 1_000_000 + part, 4 * lines) for part in count())
    whole = (list(call) for _, call in groupby(events, itemgetter("call")))
    going = [next(whole)[line % 9 :] for line in range(lines)]  # out of step, as calls are
    while True:
        for line in range(lines):
            going[line] = going[line] or next(whole)
            yield outgoing({**going[line].pop(0), "time": None})

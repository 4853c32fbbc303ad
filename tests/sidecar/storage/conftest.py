import shutil
import signal
import socket
import subprocess
import time

import pytest


class RedisServer:
    """A private server on loopback, with a password. What it holds outlasts `stop`."""

    password = "open-sesame"

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder = folder
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self.client = pytest.importorskip("redis").Redis.from_url(self.url)

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass {self.password} --unixsocket socket --hz 100"
        command = ["redis-server", *options.split(), "--save", "3600 1"]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        while not (self.folder / "socket").exists():
            assert self.process.poll() is None
            time.sleep(0.005)

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait()
        self.client.close()


@pytest.fixture
def server(tmp_path_factory):
    if shutil.which("redis-server") is None:
        pytest.skip("redis-server is not installed")
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def patiently(monkeypatch):
    """Closing gives up on a store after two seconds, which a busy machine can take."""
    for module in "histories", "journal":
        monkeypatch.setattr(f"streamconf.sidecar.storage.{module}._PATIENCE", 60)

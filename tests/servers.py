"""Real servers on loopback, for the tests of connectors."""

import socket
import subprocess

from parts import until


class Server:
    """A process that listens on `port`, and can be killed and started again."""

    def __init__(self, command, port, folder, **options):
        self.command, self.port, self.folder, self.options = command, port, folder, options
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=log, stderr=log, **self.options
            )
        until(self._is_up)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        return self.is_ready()

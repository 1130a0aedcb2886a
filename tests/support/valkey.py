"""A real Valkey as a child process on loopback, and what its tests need around it."""

import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

from tests.support.common import wait_until

HOST = "127.0.0.1"


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def read_reply(stream):
    line = stream.readline()
    kind, rest = line[:1], line[1:-2].decode()
    assert kind in b"+:$*", line
    if kind == b"*":
        return [read_reply(stream) for _ in range(int(rest))]
    if kind == b"$":
        return None if rest == "-1" else stream.read(int(rest) + 2)[:-2].decode()
    return int(rest) if kind == b":" else rest


class Valkey:
    """It keeps nothing on disk, so each start finds it empty. Tests reach it by a Unix socket."""

    def __init__(self, folder, *flags, tls=False, password=None):
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}"
        self._password = password
        self._socket = str(folder / "valkey.sock")
        self._log = folder / "valkey.log"
        ports = ["--port", 0, "--tls-port", self.port] if tls else ["--port", self.port]
        self._command = ["valkey-server", "--bind", HOST, *ports, "--unixsocket", self._socket]
        self._command += ["--save", "", "--dir", folder, "--logfile", self._log, *flags]
        self._command += ["--requirepass", password] if password else []
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._log.write_text("")
        self.process = subprocess.Popen([str(word) for word in self._command])
        wait_until(lambda: "Ready to accept" in self._log.read_text() or self.process.poll())
        assert self.process.poll() is None, self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def hang(self):
        self.process.send_signal(signal.SIGSTOP)

    def __call__(self, *command, database=0):
        commands = [("AUTH", self._password)] if self._password else []
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
            connection.connect(self._socket)
            for words in (*commands, ("SELECT", database), command):
                parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
                body = b"".join(b"$%d\r\n%b\r\n" % (len(part), part) for part in parts)
                connection.sendall(b"*%d\r\n%b" % (len(parts), body))
                reply = read_reply(stream)
        return reply

    def values(self, table, database=0):
        """The records of the tables whose names match, by key and field."""
        found = {}
        for key in self("KEYS", f"opserve:1:{table}:values", database=database):
            items = self("HGETALL", key, database=database)
            pairs = zip(items[::2], items[1::2], strict=True)
            found |= {(key, field): text for field, text in pairs if not field.startswith("#")}
        return found

    def put(self, key, field, text):
        """Writes a value as a replica does."""
        order = key.replace(":values", ":order")
        last = self("ZREVRANGE", order, 0, 0, "WITHSCORES")
        self("HSETNX", key, "#epoch", "test")
        self("HSET", key, field, text)
        self("ZADD", order, int(last[1]) + 1 if last else 1, field)


class SlowLink:
    """Forwards one connection to a Valkey, and holds up each answer for `delay` seconds."""

    def __init__(self, valkey):
        self.delay = 0
        self._listener = socket.create_server((HOST, 0))
        self.url = f"redis://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, args=(valkey.port,), daemon=True).start()

    def _serve(self, port):
        with self._listener:
            near = self._listener.accept()[0]
        with near, socket.create_connection((HOST, port)) as far:
            threading.Thread(target=self._copy, args=(far, near, True), daemon=True).start()
            self._copy(near, far, False)

    def _copy(self, source, target, delayed):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(self.delay if delayed else 0)
                target.sendall(data)


def make_certificate(folder, name, issuer=None, names="DNS:unused.test"):
    """Writes NAME.crt and NAME.key. Without an issuer it is an authority."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-noenc", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if issuer:
        command += ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"]
        command += ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)

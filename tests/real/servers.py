"""Throw-away PostgreSQL and llama.cpp servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

CACHE = Path(__file__).parents[2] / ".cache"
START_SECONDS = 120


@dataclass(frozen=True)
class LlamaServer:
    url: str
    """The `base_url` of an Anthropic client."""
    model: str
    window: int

    @property
    def anthropic_url(self):
        return self.url

    @property
    def openai_url(self):
        return f"{self.url}/v1"


@contextmanager
def postgres():
    """Yield the `postgresql://` URL of an empty server."""
    programs = find_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)).parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    port = free_port()
    # Not pytest's tmp_path, whose parent only the current user can enter.
    with tempfile.TemporaryDirectory(prefix="ctxmw-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        create = [programs / "initdb", "-D", folder, "-U", "ctxmw", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(create, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)
        address = ["-h", "127.0.0.1", "-p", str(port)]

        def ready():
            return (
                subprocess.run([programs / "pg_isready", "-q", "-U", "ctxmw", "-d", "postgres", *address]).returncode
                == 0
            )

        with running([programs / "postgres", "-D", folder, "-k", "", "-F", *address], ready, user=user, cwd=folder):
            yield f"postgresql://ctxmw@127.0.0.1:{port}/postgres"


@contextmanager
def llama(window):
    """Yield a `LlamaServer` with one slot, so that a request has the whole window and the last one's cache."""
    weights = CACHE / "smollm2.gguf"
    if not weights.exists():
        fail_missing(weights)
    port = free_port()
    server = LlamaServer(f"http://127.0.0.1:{port}", "smollm2", window)
    command = [find_program("llama-server", CACHE / "llama" / "bin"), "--model", weights, "--alias", server.model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(window), "--parallel", "1"]
    command += ["--temp", "0", "--jinja", "--threads", "1"]  # more threads are slower on a busy machine
    # On a CPU the default attention generates several times more slowly once the context fills.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    with running(command, lambda: answers(f"{server.url}/health")):
        yield server


@contextmanager
def running(command, ready, **options):
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log, **options) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read().decode(errors='replace')}")
                time.sleep(0.05)
            yield log
        finally:
            process.send_signal(signal.SIGINT)  # on SIGTERM, PostgreSQL would wait for its clients to leave
            try:
                process.wait(timeout=20)
            except subprocess.TimeoutExpired:
                process.kill()


def answers(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find_program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))
    return Path(found).resolve() if found else fail_missing(name)


def fail_missing(what):
    pytest.fail(f"{what} is missing. Run tests/real/install.sh, or `make test-real`.", pytrace=False)

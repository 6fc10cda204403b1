import json

import pytest
from typer.testing import CliRunner

from ctxmw.cli.app import app


@pytest.fixture
def ctxmw(tmp_path, monkeypatch):
    """Runs the command in an empty folder. An exception, which a user would see as a traceback, fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def write(tmp_path):
    def write(content, name="chat.json"):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def inspected(ctxmw):
    def inspected(path, *options):
        (found,) = json.loads(ctxmw("inspect", path, "--json", *options).stdout)["conversations"].values()
        return found

    return inspected


@pytest.fixture
def replayed(ctxmw):
    return lambda *arguments: json.loads(ctxmw("replay", *arguments, "--json").stdout)["conversations"][0]

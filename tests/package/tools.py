"""The project's metadata, and throw-away environments made with uv."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OLDEST, *_, NEWEST = (line.split()[-1] for line in PROJECT["classifiers"] if ":: Python :: 3." in line)
EXTRAS = ["none", *(extra for extra in PROJECT["optional-dependencies"] if extra not in ("dev", "bench", "real"))]


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd=None):
    return run(sys.executable, "-m", "uv", "--no-python-downloads", *arguments, cwd=cwd)


def pins():
    """The versions that `make test-lowest` installs."""
    lines = [line for path in ROOT.glob("tests/lowest*.txt") for line in path.read_text("utf-8").splitlines()]
    return dict(line.split("==") for line in lines if not line.startswith("#"))


class Environment:
    def __init__(self, folder, python):
        self.folder, self.python = folder, folder / "env/bin/python"
        uv("venv", "--python", python, folder / "env")

    def install(self, *arguments, cwd=None):
        uv("pip", "install", "--python", self.python, *arguments, cwd=cwd or self.folder)

    def install_ctxmw(self, source, extra="none"):
        self.install(f"ctxmw @ {source}" if extra == "none" else f"ctxmw[{extra}] @ {source}")

    def versions(self):
        listed = json.loads(uv("pip", "list", "--python", self.python, "--format", "json"))
        return {package["name"]: package["version"] for package in listed}

    @property
    def packages(self):
        return next(self.folder.glob("env/lib/python*/site-packages"))

    def do_the_job_of(self, extra):
        run(self.python, "-I", Path(__file__).with_name("jobs.py"), extra, cwd=self.folder)

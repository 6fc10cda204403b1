import os
import shutil
import subprocess

import pytest

from tests.package.tools import NEWEST, OLDEST, ROOT, Environment, run, uv


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """A repository of the tracked files as they are now, so that no leftover in the checkout can help a build."""
    if os.environ.get("CTXMW_PACKAGE") != "1":
        pytest.skip("builds and installs the package: run `make test-package`")
    folder = tmp_path_factory.mktemp("export")
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Export"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def sources(export, tmp_path_factory):
    """The URL of each form that the package is installed from."""
    dist = tmp_path_factory.mktemp("dist")
    uv("build", "--sdist", "--wheel", "--out-dir", dist, export)
    built = {form: next(dist.glob(pattern)).as_uri() for form, pattern in (("wheel", "*.whl"), ("sdist", "*.tar.gz"))}
    return {**built, "git": f"git+{export.as_uri()}"}


@pytest.fixture(scope="session")
def pythons(export, tmp_path_factory):
    """The oldest and the newest supported Python: from PATH, or else from conda-forge, or else the nearest on PATH."""

    def find(version, step):
        minor = int(version.split(".")[1])
        if not _on_path(minor) and shutil.which("micromamba"):
            prefix = tmp_path_factory.mktemp("python") / version
            run(
                "micromamba",
                "create",
                "-yq",
                "-p",
                prefix,
                "--override-channels",
                "-c",
                "conda-forge",
                f"python={version}",
            )
            return version, prefix / "bin/python"
        nearest = next(filter(_on_path, range(minor, minor + 5 * step, step)))
        return f"3.{nearest}", shutil.which(f"python3.{nearest}")

    return {"oldest": find(OLDEST, 1), "newest": find(NEWEST, -1)}


@pytest.fixture
def environment(tmp_path, pythons):
    yield lambda age="oldest": Environment(tmp_path, pythons[age][1])
    shutil.rmtree(tmp_path / "env", ignore_errors=True)


def _on_path(minor):
    """A version manager's shim can be there and not run."""
    python = shutil.which(f"python3.{minor}")
    return bool(python) and subprocess.run([python, "-V"], capture_output=True).returncode == 0

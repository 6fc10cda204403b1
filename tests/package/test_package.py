import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.package.tools import EXTRAS, PROJECT, ROOT, pins, run

pytestmark = pytest.mark.timeout(900)  # the first tests wait for downloads

FORMS = ["wheel", "sdist", "git"]
HOSTS = ["langchain", "langchain-core", "agno", "openai", "anthropic"]


def test_the_lowest_versions_tested_are_the_ones_declared():
    lines = [*PROJECT["dependencies"], *(PROJECT["optional-dependencies"][host][0] for host in HOSTS)]
    declared = {
        each.name: [(s.operator, Version(s.version)) for s in each.specifier] for each in map(Requirement, lines)
    }
    lowest = {name: [(">=", Version(version))] for name, version in pins().items()}
    assert declared == lowest


@pytest.mark.parametrize("form", FORMS)
def test_every_form_installs_each_source_file_and_nothing_else(export, sources, environment, form):
    installed = environment()
    installed.install("--no-deps", sources[form])

    tracked = set(run("git", "ls-files", "ctxmw", "integrations", cwd=export).splitlines()) - {"ctxmw/integrations"}
    wanted = {name if name.startswith("ctxmw/") else f"ctxmw/{name}": (export / name).read_bytes() for name in tracked}
    (record,) = installed.packages.glob("ctxmw-*.dist-info/RECORD")
    names = [line.split(",")[0] for line in record.read_text().splitlines() if ".dist-info/" not in line]
    assert set(names) == {*wanted, "../../../bin/ctxmw"}
    assert {"ctxmw/py.typed", "ctxmw/cli/page.html"} <= set(names)
    assert [name for name, content in wanted.items() if (installed.packages / name).read_bytes() != content] == []


# The forms take turns, since the test above shows that they install the same files.
@pytest.mark.parametrize(
    ("extra", "age", "form"),
    [
        (extra, age, FORMS[(row + column) % len(FORMS)])
        for row, extra in enumerate(EXTRAS)
        for column, age in enumerate(["oldest", "newest"])
    ],
)
def test_an_extra_alone_does_its_job(sources, environment, pythons, extra, age, form):
    if extra == "embed" and not _in_all("embed", pythons[age][0]):
        pytest.skip(f"onnxruntime has no build for Python {pythons[age][0]}")
    installed = environment(age)
    installed.install_ctxmw(sources[form], extra)
    installed.do_the_job_of(extra)


@pytest.mark.parametrize("extra", [extra for extra in EXTRAS if extra not in (*HOSTS, "all")])
def test_an_extra_does_its_job_at_its_lower_bounds(export, sources, environment, extra):
    installed, chosen = environment(), [] if extra == "none" else ["--extra", extra]
    installed.install("--resolution", "lowest-direct", "--requirements", "pyproject.toml", *chosen, cwd=export)
    installed.install("--no-deps", sources["wheel"])
    assert installed.versions()["msgspec"] == pins()["msgspec"]
    installed.do_the_job_of(extra)


@pytest.mark.parametrize("host", HOSTS)
def test_installing_beside_the_oldest_supported_host_changes_nothing_that_was_there(sources, environment, host):
    installed = environment()
    installed.install("--constraints", ROOT / "tests/lowest.txt", f"{host}=={pins()[host]}")
    before = installed.versions()

    installed.install_ctxmw(sources["wheel"], host)

    assert before.items() <= installed.versions().items()
    installed.do_the_job_of(host)


def test_the_base_install_is_light(sources, environment):
    installed = environment()
    installed.install_ctxmw(sources["wheel"])

    megabytes = sum(path.stat().st_size for path in installed.packages.rglob("*") if path.is_file()) / 1e6
    assert len(installed.versions()) <= 20 and megabytes < 20


def _in_all(extra, python):
    wanted = next(each for each in map(Requirement, PROJECT["optional-dependencies"]["all"]) if extra in each.extras)
    return not wanted.marker or wanted.marker.evaluate({"python_version": python})

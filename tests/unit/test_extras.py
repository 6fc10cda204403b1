import pytest

from ctxmw.runtime.extras import require_version


@pytest.fixture
def installed(tmp_path, monkeypatch):
    def install(version):
        folder = tmp_path / f"some_host-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: some-host\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)

    require_version.cache_clear()
    return install


@pytest.mark.parametrize("version", ["2.5", "2.5.3", "1.99.9", "2.5rc9"])
def test_an_older_host_is_refused_with_the_command_that_upgrades_it(installed, version):
    installed(version)
    with pytest.raises(ImportError, match=rf"some-host 2.5.4 or newer, and {version} is .* \"\.\[some\]\""):
        require_version("some-host", "2.5.4", "some")


@pytest.mark.parametrize("version", ["2.5.4", "2.10", "3", "3.0.0rc1", "2.5.4.post1"])
def test_a_host_that_is_new_enough_passes(installed, version):
    installed(version)
    assert require_version("some-host", "2.5.4", "some") is None

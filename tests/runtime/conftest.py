import pytest


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """Installs a distribution that offers the backends of `tests.runtime.backends`."""
    folder = tmp_path / "plugins-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: plugins\nVersion: 1.0\n")
    entries = [
        f"{name} = tests.runtime.backends:{name}"
        for name in ("Picky", "Missing", "Broken", "Absent", "Negate")
    ]
    (folder / "entry_points.txt").write_text("\n".join(["[armnn_cli.backends]", *entries]))
    monkeypatch.syspath_prepend(tmp_path)

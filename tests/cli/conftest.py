import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Tests name their files as a user would, relative to where the command runs."""
    monkeypatch.chdir(tmp_path)

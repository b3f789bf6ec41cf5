import os
import shutil

import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver import cache
from armnn_cli.backends.opencl.driver.bundle import Bundle
from tests.driver.machine import Outcome
from tests.oracle import assert_matches_litert
from tests.runtime.models import doubler


@pytest.fixture
def blobs(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_root", lambda: tmp_path / "cache")
    return cache.folder("blobs")


def test_a_blob_is_read_only_under_its_own_key(blobs):
    cache.write("a", b"first")
    (first,) = blobs.iterdir()
    cache.write("b", b"second")
    (second,) = set(blobs.iterdir()) - {first}
    shutil.copy(first, second)
    assert [cache.read(key) for key in "abc"] == [b"first", None, None]


def test_the_least_recently_used_make_room(blobs, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    for key in "abc":
        cache.write(key, bytes(1000))
    for path in blobs.iterdir():
        os.utime(path, (0, 0))
    assert cache.read("a") and cache.read("c")
    cache.write("d", bytes(1000))
    cache.write("e", bytes(3000))
    assert [key for key in "abcde" if cache.read(key)] == ["a", "c", "d"]


def test_another_users_folder_is_not_trusted(blobs, monkeypatch, caplog):
    cache.write("a", b"code")
    monkeypatch.setattr(os, "geteuid", lambda: blobs.stat().st_uid + 1)
    assert cache.read("a") is None
    cache.write("a", b"code")
    assert "belongs to another user" in caplog.text


def test_a_saved_network_spares_a_new_machine_the_compile(machine):
    assert machine.run(cached_network="saved", save_cached_network=True).notes == []
    shutil.rmtree(machine.cache)
    assert machine.run(cached_network="saved") == Outcome("CpuAcc", compiled=False, notes=[])


def test_a_saved_network_that_does_not_fit_is_ignored_with_a_note(only_pocl, tmp_path, caplog):
    armnn_cli.load(doubler((1, 5)), cached_network=tmp_path / "other", save_cached_network=True)
    Bundle(tmp_path / "foreign", "another device", save=True).add("key", b"code")
    (tmp_path / "cut").write_bytes((tmp_path / "other").read_bytes()[:-1])
    (tmp_path / "text").write_text("my notes")
    causes = {
        "other": "another model",
        "foreign": "another device or driver",
        "cut": "damaged",
        "text": "not a cached network",
        "missing": "No such file",
    }
    for name, cause in causes.items():
        caplog.clear()
        assert_matches_litert(doubler(), cached_network=tmp_path / name)
        (note,) = caplog.messages
        assert note.startswith("ignoring the cached network") and cause in note


def test_saving_never_overwrites_another_kind_of_file(only_pocl, tmp_path):
    model = tmp_path / "model.tflite"
    model.write_bytes(doubler())
    with pytest.raises(armnn_cli.InputError, match="not overwritten"):
        armnn_cli.load(model, cached_network=model, save_cached_network=True)
    assert model.read_bytes() == doubler()
    with pytest.raises(armnn_cli.InputError, match="cannot write"):
        armnn_cli.load(model, cached_network=tmp_path / "no" / "folder", save_cached_network=True)

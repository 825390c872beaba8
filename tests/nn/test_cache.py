"""The cache of converted and packed weights, which may be damaged, full or shared."""

import os
import resource
import time

import pytest
import torch
from torch import nn

from sonorant.engines.cache import KEPT_DAYS, KEPT_ENTRIES, SMALL_FILE, cached
from sonorant.engines.nn.fused_conv import Conv
from sonorant.engines.nn.native import IntegerConv
from tests.native.variants import each_variant

kernels = each_variant()
VALUES = torch.arange(5000.0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SONORANT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_made(*sources):
    """Get an entry, check it, and say whether it had to be made."""
    calls = []
    found = cached("test", sources, lambda: calls.append(1) or {"x": VALUES})
    assert torch.equal(found["x"], VALUES)
    return bool(calls)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:9000] + b"?" + data[9001:],
        lambda data: data[:8192].ljust(len(data), b"\0"),
        lambda data: data[:4096] + data[8192:12288] + data[4096:8192] + data[12288:],
    ],
    ids=["empty", "cut", "one byte", "zeroed", "pages swapped"],
)
def test_an_entry_is_made_once_and_a_damaged_one_heals(folder, damage, caplog):
    assert [is_made(), is_made()] == [True, False]
    (entry,) = folder.glob("*.bin")
    entry.write_bytes(damage(entry.read_bytes()))
    (folder / "test.tmp").write_text("left by a killed start")
    assert [is_made(), is_made()] == [True, False]
    assert f"{entry} is damaged" in caplog.text
    assert not (folder / "test.tmp").exists()


def test_a_folder_that_cannot_be_written_costs_only_time(folder, caplog):
    folder.write_text("a file in the way")
    assert [is_made(), is_made()] == [True, True]
    assert "could not be kept" in caplog.text


def test_a_full_disk_costs_only_time_and_is_left_no_fuller(folder, caplog):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (VALUES.nbytes // 2, limits[1]))
    try:
        assert is_made()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "could not be kept" in caplog.text
    assert {path.name for path in folder.iterdir()} <= {"test.lock"}


def test_copies_of_code_share_an_entry_and_an_edited_one_has_its_own(tmp_path):
    paths = [tmp_path / name for name in ("first", "copy", "edited")]
    for path, text in zip(paths, "aab", strict=True):
        path.write_text(text)
    assert [is_made(path) for path in paths * 2] == [True, False, True, False, False, False]


def test_a_replaced_checkpoint_has_a_new_entry(tmp_path):
    (checkpoint := tmp_path / "model").write_bytes(bytes(SMALL_FILE))
    os.utime(checkpoint, (0, 0))
    assert [is_made(checkpoint), is_made(checkpoint)] == [True, False]
    checkpoint.write_bytes(b"?" * SMALL_FILE)
    assert is_made(checkpoint)


def test_only_the_entries_that_were_used_last_and_lately_stay(folder):
    for version in range(KEPT_ENTRIES + 3):
        is_made(version)
        assert is_made("in use") == (version == 0)
    assert len(list(folder.glob("*.bin"))) == KEPT_ENTRIES
    (folder / "test-notes.txt").write_text("not ours")
    long_ago = time.time() - (KEPT_DAYS + 1) * 86_400
    for path in folder.iterdir():
        os.utime(path, (long_ago, long_ago))
    assert not is_made("in use")
    assert len(list(folder.glob("*.bin"))) == 1
    assert (folder / "test-notes.txt").exists()


@torch.no_grad()
@pytest.mark.parametrize("choice", [(16, 1, 0), (8, 1, 0), (16, 1, 16)])
def test_packed_weights_are_mapped_back_aligned(kernels, choice):
    conv, x = Conv(64, 64, 3), torch.randn(40, 64)
    nn.init.normal_(conv.weight), nn.init.normal_(conv.bias)
    conv.kernel = IntegerConv(kernels, conv.weight, conv.bias, *choice)
    expected, packed = conv(x), cached("test", [], lambda: conv.kernel.packed)
    assert packed.data_ptr() % 64 == 0
    conv.kernel = IntegerConv(kernels, torch.zeros_like(conv.weight), None, *choice, packed)
    assert torch.equal(conv(x), expected)

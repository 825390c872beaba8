"""`save` changes what a file holds, and never what kind of thing is at its path."""

import os
import stat

import pytest

AUDIO = b"RIFF" + bytes(60)


@pytest.fixture
def save(connect, scripted):
    scripted.replies = [(200, {}, AUDIO)]
    return lambda path: connect(scripted.url).save("Hi.", path)


def test_a_private_file_stays_private(save, tmp_path):
    (path := tmp_path / "a.wav").touch(0o600)
    save(path)
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_size) == (0o600, len(AUDIO))


def test_a_link_is_followed(save, tmp_path):
    (link := tmp_path / "link.wav").symlink_to(target := tmp_path / "target.wav")
    save(link)
    assert (link.is_symlink(), target.stat().st_size) == (True, len(AUDIO))


def test_a_pipe_is_written_to(save, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.wav")
    with os.fdopen(os.open(pipe, os.O_RDWR), "rb") as reader:
        save(pipe)
        assert pipe.is_fifo()
        assert reader.read(len(AUDIO)) == AUDIO

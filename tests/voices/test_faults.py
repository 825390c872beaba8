"""Writers that are killed or refused, at every call that they make to the file system."""

import errno
import io
import itertools
import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

import pytest

from sonorant.errors import StorageError
from sonorant.voices.store import Details, VoiceStore
from tests.voices.folders import FIRST, REFINED, SECOND, drop_in, ids, tree

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

WRITES = {
    "add": lambda store: store.add("new", [FIRST, SECOND], Details(title="New")),
    "rename": lambda store: store.rename("ann", "new"),
    "delete": lambda store: store.delete("ann"),
    "update": lambda store: store.update("ann", Details(title="Anne")),
    "save_outcome": lambda store: store.save_outcome(store.get("ann"), "kokoro", REFINED),
}
NEEDS_SPACE = {"mkdir", "write", "flush", "fsync", "replace"}
CHANGES_DISK = NEEDS_SPACE | {"open", "rename", "unlink", "rmdir", "ftruncate", "flock"}


def stocked(folder):
    files = {"a.wav": FIRST.audio, "a.lab": b"One.", "b.flac": SECOND.audio, "b.lab": b"Two."}
    drop_in(folder / "ann", files | {"voice.json": b'{"version": 1, "title": "Ann"}'})
    return VoiceStore(folder)


def voices(store):
    return [(v.id, v.problem, v.details, list(v.styles), store.recordings(v)) for v in store.list()]


def run_with_fault(action, names, number, fault):
    """Run `fault` just before the action's numbered file-system call. True if it got so far."""
    calls = itertools.count()

    def watch(frame, event, function):
        if event != "c_call" or function.__name__ not in names:
            return
        on_file = isinstance(function.__self__, io.IOBase)
        if (on_file or function.__module__ in ("posix", "fcntl", "io", "_io")) and (
            next(calls) == number
        ):
            fault()

    sys.setprofile(watch)
    try:
        action()
    finally:
        sys.setprofile(None)
    return next(calls) > number


def in_child(action, *arguments):
    """Its exit code: negative for a signal. A fork of this process, which has threads, can hang."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    (child := context.Process(target=action, args=arguments)).start()
    child.join()
    return child.exitcode


def write_and_die(name, folder, number):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    run_with_fault(lambda: WRITES[name](VoiceStore(folder)), CHANGES_DISK, number, die)


def outcomes(folder, write):
    store = stocked(folder)
    before = voices(store)
    write(store)
    return [before, voices(store)]


@pytest.mark.parametrize("name", WRITES)
def test_a_killed_writer_leaves_the_old_state_or_the_new(tmp_path, name):
    allowed = outcomes(tmp_path / "model", WRITES[name])
    seen = set()
    for number in itertools.count():
        store = stocked(tmp_path / str(number))
        if (code := in_child(write_and_die, name, store.folder, number)) == 0:
            break
        assert code == -signal.SIGKILL
        seen.add(allowed.index(voices(store)))
        store.add("next", [FIRST])
        assert not [name for name in tree(store.folder) if ".sonorant" in name]
    assert seen == {0, 1}


def refused_at(number, write, store):
    """Whether the fault was reached, and the error that it gave."""

    def no_space():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    try:
        return run_with_fault(lambda: write(store), NEEDS_SPACE, number, no_space), None
    except StorageError as error:
        return True, error


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_full_disk_is_named_and_loses_nothing(tmp_path, write):
    _, done = outcomes(tmp_path / "model", write)
    refusals = 0
    for number in itertools.count():
        store = stocked(tmp_path / str(number))
        before = tree(store.folder)
        reached, error = refused_at(number, write, store)
        if error:
            refusals += 1
            assert "No space left" in str(error)
            assert tree(store.folder) == before
        else:
            assert voices(store) == done
        if not reached:
            break
    assert refusals


def delete_without_room(folder):
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    store, before = VoiceStore(folder), tree(folder)
    for name in ("add", "update"):
        with pytest.raises(StorageError, match="too large"):
            WRITES[name](store)
    assert tree(folder) == before
    store.delete("ann")


def test_with_no_room_for_a_byte_voices_can_still_be_deleted(tmp_path):
    stocked(tmp_path)
    assert in_child(delete_without_room, tmp_path) == 0
    assert tree(tmp_path) == {}


def serve_without_permission(folder):
    os.chdir(folder)
    store = VoiceStore(Path())
    store.list()  # The other user may not be able to read the modules that this imports.
    if os.geteuid() == 0:  # Permissions do not bind root.
        os.seteuid(65534)
    assert ids(store) == ["ann"]
    assert store.recordings(store.get("ann"))[0].audio == FIRST.audio
    with pytest.raises(StorageError, match="Permission denied"):
        store.delete("ann")


def test_a_read_only_folder_is_served(tmp_path):
    stocked(tmp_path)
    tmp_path.chmod(0o555)
    try:
        assert in_child(serve_without_permission, tmp_path) == 0
    finally:
        tmp_path.chmod(0o755)

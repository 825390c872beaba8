"""Named voices in a folder that Fish's server, other Sonorant servers and people all share."""

import hashlib
import os
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from sonorant.engines.interface import VoiceData
from sonorant.errors import InvalidInput, StorageError, UnknownVoice, VoiceExists
from sonorant.voices import disk
from sonorant.voices.folder import (
    METADATA_FILE,
    Details,
    Metadata,
    Recording,
    RecordingFile,
    as_files,
    content_digest,
    find_outcomes,
    find_recordings,
    holds_audio,
    outcome_path,
    read_metadata,
    split_files,
)
from sonorant.voices.ids import canonical, caseless, is_portable, new_id, quoted, readable
from sonorant.voices.outcome import Header, Outcome, encode_outcome, read_header, read_outcome

__all__ = ["Details", "Recording", "StoredVoice", "VoiceStore"]

_NO_DETAILS = Details()
_REMEMBERED_DIGESTS = 4096


@dataclass(frozen=True)
class StoredVoice:
    """A voice as it was when it was read."""

    id: str
    created: datetime
    updated: datetime
    fingerprint: str = ""
    """Changes when a recording, a transcript or a style does."""
    details: Details = _NO_DETAILS
    styles: Mapping[str, VoiceData | None] = field(default_factory=dict, compare=False)
    """By model name: the styles that were fitted to the present recordings.

    None stands for one in a file of its own, which only `VoiceStore.style` reads.
    """
    not_refined: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By model name: why the last refinement left no new style."""
    wants_refinement: bool = False
    """Someone has asked for a refinement, which has not finished."""
    refine_unasked: bool | None = None
    """When a server does that by itself: True is at once, None when it is used, False never."""
    files: tuple[RecordingFile, ...] = ()
    problem: str | None = None
    """Why the voice cannot be used. Only `list` returns such a voice; `get` raises."""
    warnings: Sequence[str] = field(default=(), compare=False)
    """For whoever has just added recordings. They are not stored."""
    transcripts: Sequence[str] = field(default=(), compare=False)
    """Likewise: the words that are used with each new recording."""

    @property
    def stamp(self) -> Hashable:
        """Changes when a recording or a transcript does, and not when the voice is renamed."""
        return tuple((file.stamp, file.text) for file in self.files)


class VoiceStore:
    """Safe to use from any thread. Readers take no lock and write nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digest = lru_cache(maxsize=_REMEMBERED_DIGESTS)(content_digest)

    def list(self) -> list[StoredVoice]:
        voices = []
        for name in self._names():
            try:
                with suppress(UnknownVoice):
                    voices.append(self._read(self.folder / name))
            except StorageError as error:
                voice_id, never = readable(canonical(name)), _date(0)
                voices.append(StoredVoice(voice_id, never, never, problem=str(error)))
        return sorted(voices, key=lambda voice: voice.id)

    def ids(self) -> Sequence[str]:
        """Quicker than `list`, as no folder is read. So some of them may not be voices."""
        return [readable(canonical(name)) for name in self._names()]

    def get(self, voice_id: str) -> StoredVoice:
        return self._read(self._locate(voice_id))

    def follow(self, voice: StoredVoice) -> StoredVoice | None:
        """The voice as it is now, under any id. None if it is gone, or has other recordings."""
        with suppress(UnknownVoice):
            if (present := self.get(voice.id)).stamp == voice.stamp:
                return present
        return next((each for each in self.list() if each.stamp == voice.stamp), None)

    def digest(self, voice: StoredVoice) -> str:
        with _reading(self._locate(voice.id)):
            return self._digest(voice.files)

    def recordings(self, voice: StoredVoice) -> Sequence[Recording]:
        with _reading(self._locate(voice.id)):
            return [Recording(file.path.read_bytes(), file.text) for file in voice.files]

    def style(self, voice: StoredVoice, model_name: str) -> VoiceData | None:
        if model_name not in voice.styles:
            return None
        with _reading(folder := self._locate(voice.id)):
            return voice.styles[model_name] or read_outcome(outcome_path(folder, model_name)).style

    def add(
        self,
        voice_id: str,
        recordings: Sequence[Recording],
        details: Details = _NO_DETAILS,
        **wishes: bool,
    ) -> StoredVoice:
        """`wishes` may set `wants_refinement` and `refine_unasked`."""
        name = new_id(voice_id)
        files = as_files(recordings)
        if details != _NO_DETAILS or wishes:
            files[METADATA_FILE] = Metadata().encode(**asdict(details), **wishes)
        with disk.explained(f"add voice {quoted(name)}"), disk.exclusive(self.folder):
            self._make_room(name)
            disk.create_folder(self.folder / name, files)
            return self._read(self.folder / name)

    def append(self, voice_id: str, recordings: Sequence[Recording], **wishes: bool) -> StoredVoice:
        with self._changing(voice_id, "add to") as folder:
            disk.add_files(folder, as_files(recordings, folder.iterdir()))
            if wishes:
                _edit(folder, **wishes)
            return self._read(folder)

    def rename(self, old: str, new: str) -> None:
        name = new_id(new)
        if name == canonical(old):
            raise InvalidInput(f"the old and the new id are both {quoted(name)}")
        with self._changing(old, "rename") as folder:
            self._make_room(name, renamed=folder.name)
            disk.move(folder, self.folder / name)

    def delete(self, voice_id: str) -> Sequence[Path]:
        """Remove the voice's own files, and return any others, which keep their folder."""
        with self._changing(voice_id, "delete") as folder:
            own, others = split_files(folder)
            if folder.is_symlink() or not others:
                disk.remove_folder(folder)
                return []
            for path in own:
                path.unlink(missing_ok=True)
            return others

    def update(self, voice_id: str, details: Details) -> StoredVoice:
        with self._changing(voice_id, "update") as folder:
            _edit(folder, **asdict(details))
            return self._read(folder)

    def request_refinement(self, voice_id: str) -> StoredVoice:
        with self._changing(voice_id, "update") as folder:
            _edit(folder, wants_refinement=True)
            return self._read(folder)

    def save_outcome(self, voice: StoredVoice, model_name: str, outcome: Outcome) -> bool:
        """Keep what a refinement came to. False if the voice has since changed or gone."""
        with disk.explained(f"save the style of {quoted(voice.id)}"), disk.exclusive(self.folder):
            if (present := self.follow(voice)) is None:
                return False
            folder, digest = self._locate(present.id), self._digest(present.files)
            path = outcome_path(folder, model_name)
            if outcome.style is None and model_name in present.styles:
                with suppress(InvalidInput, FileNotFoundError):  # An earlier style is not lost.
                    if read_header(path).fitted_to == digest:
                        outcome = Outcome(read_outcome(path).style, outcome.reason)
            disk.replace_file(path, encode_outcome(outcome, digest))
            if present.wants_refinement:
                _edit(folder, wants_refinement=False)
            return True

    def _names(self) -> Sequence[str]:
        with disk.explained("read the voices folder"):
            try:
                names = os.listdir(self.folder)  # noqa: PTH208 (a Path for each name is slow)
            except FileNotFoundError:
                return []
        return [name for name in names if not name.startswith(".")]

    def _locate(self, voice_id: str) -> Path:
        """A path comes from a portable id or from the folder's listing, so none leads outside."""
        if is_portable(voice_id) and (path := self._locate_directly(voice_id)):
            return path
        wanted = canonical(voice_id)
        if not (names := [name for name in self._names() if canonical(name) == wanted]):
            raise _unknown(voice_id)
        return self.folder / (voice_id if voice_id in names else names[0])

    def _locate_directly(self, voice_id: str) -> Path | None:
        """Spares most requests a listing. None if only the listing can tell."""
        path, other_case = self.folder / voice_id, voice_id.swapcase()
        try:
            path.lstat()
        except FileNotFoundError:
            # An id with accents, or in Hangul, may be on the disk in another normal form.
            if canonical(voice_id) == unicodedata.normalize("NFD", voice_id) == voice_id:
                raise _unknown(voice_id) from None
            return None
        except (OSError, UnicodeEncodeError):
            return None
        disk_may_ignore_case = other_case != voice_id and os.path.lexists(self.folder / other_case)
        return None if disk_may_ignore_case else path

    def _read(self, folder: Path) -> StoredVoice:
        with _reading(folder):
            files = find_recordings(folder)
            if not files:
                raise _unknown(folder.name)
            if readable(folder.name) != folder.name:
                raise InvalidInput("its folder's name is not UTF-8; rename the folder")
            metadata, described = _metadata(folder)
            inline = {
                model: style
                for model, style in metadata.styles.items()
                if style.fitted_to == self._digest(files)
            }
            paths = find_outcomes(folder)
            headers = {m: h for m, path in paths.items() if (h := self._header(path, files))}
            changes = [described, *(path.stat().st_mtime for path in paths.values())]
        checksums = {model: header.checksum for model, header in headers.items() if header.checksum}
        arrays = {model: style.arrays for model, style in inline.items()}
        content = [(file.stamp, file.text) for file in files], arrays, checksums
        changes += [max(file.modified, file.text_modified) for file in files]
        return StoredVoice(
            id=canonical(folder.name),
            created=_date(min(file.modified for file in files)),
            updated=_date(max(changes)),
            fingerprint=hashlib.sha256(repr(content).encode()).hexdigest(),
            details=metadata.details,
            styles={m: style.data() for m, style in inline.items()} | dict.fromkeys(checksums),
            not_refined={m: h.reason for m, h in headers.items() if h.reason is not None},
            wants_refinement=metadata.wants_refinement,
            refine_unasked=metadata.refine_unasked,
            files=files,
        )

    def _header(self, path: Path, files: tuple[RecordingFile, ...]) -> Header | None:
        """None if it is of other recordings. A damaged file only leaves the voice unrefined."""
        try:
            header = read_header(path)
        except InvalidInput as error:
            return Header(self._digest(files), None, str(error))
        return header if header.fitted_to == self._digest(files) else None

    @contextmanager
    def _changing(self, voice_id: str, verb: str) -> Iterator[Path]:
        """Hold the lock over an existing voice's folder, even one whose files are broken."""
        self._locate(voice_id)  # An unknown id must not cause even the lock to be written.
        with disk.explained(f"{verb} voice {quoted(voice_id)}"), disk.exclusive(self.folder):
            folder = self._locate(voice_id)
            if not holds_audio(folder):
                raise _unknown(voice_id)
            yield folder

    def _make_room(self, name: str, renamed: str | None = None) -> None:
        """Refuse a name that any disk would confuse with one in use."""
        for other in self._names():
            if other == renamed or caseless(other) != caseless(name):
                continue
            path = self.folder / other
            if holds_audio(path):
                raise VoiceExists(f"voice {quoted(canonical(other))} already exists")
            if not path.is_dir() or any(path.iterdir()):
                raise VoiceExists(f"{quoted(other)} is taken by files that are not a voice")
            path.rmdir()  # Fish's server leaves an empty folder for each unknown id it is sent.


def _date(timestamp: float) -> datetime:
    """Some file systems hold times that `datetime` cannot."""
    try:
        return datetime.fromtimestamp(timestamp, UTC)
    except (ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(0, UTC)


def _unknown(voice_id: str) -> UnknownVoice:
    return UnknownVoice(f"there is no voice {quoted(voice_id)}")


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    """Tell a voice that has just been deleted or renamed from one that is damaged."""
    failure = f"could not read voice {quoted(folder.name)}"
    try:
        yield
    except InvalidInput as error:
        raise StorageError(f"{failure}: {error}") from None
    except OSError as error:
        if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir can raise)
            raise _unknown(folder.name) from None
        culprit = Path(error.filename or folder).name
        raise StorageError(f"{failure}: {culprit!r}: {error.strerror}") from error


def _metadata(folder: Path) -> tuple[Metadata, float]:
    """The voice's metadata, and when that was last changed."""
    path = folder / METADATA_FILE
    try:
        return read_metadata(path), path.stat().st_mtime
    except FileNotFoundError:
        if not folder.is_dir():
            raise
        return Metadata(), 0.0


def _edit(folder: Path, **changes: object) -> None:
    with _reading(folder):
        metadata, _ = _metadata(folder)
    disk.replace_file(folder / METADATA_FILE, metadata.encode(**changes))

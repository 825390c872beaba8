"""The files in one voice's folder.

The recordings are as Fish keeps them: audio files, each with a `.lab` of the same stem. Beside
them, `voice.json` holds the voice's details, and a file for each model its refined style.
"""

import hashlib
import io
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
from pydantic import BaseModel, JsonValue, ValidationError, field_validator
from pydantic_core import from_json

from sonorant.audio.decode import decode, file_extension
from sonorant.engines.interface import VoiceData
from sonorant.errors import InvalidInput, naming
from sonorant.text.files import decode_text
from sonorant.voices.ids import caseless
from sonorant.voices.outcome import SUFFIX

_KEPT_AS_UPLOADED = (".wav", ".flac", ".mp3")
_AUDIO_SUFFIX = re.compile(r"\.(wav|flac|mp3|og[ga]|opus|m4a|aac|webm|wma|caf|aif[fc]?)", re.I)
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")
"""What a file manager leaves in a folder that it has shown."""
_UNSPACED = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_UNSPACED_BREAK = re.compile(f"(?<={_UNSPACED})\n(?={_UNSPACED})")

METADATA_FILE = "voice.json"
VERSION = 1
_OUTCOME_PREFIX = "refined-"

Visibility = Literal["public", "unlist", "private"]


@dataclass(frozen=True)
class Recording:
    audio: bytes
    """A whole encoded file."""
    text: str = ""


@dataclass(frozen=True)
class RecordingFile:
    """A recording as it was found, its audio still unread."""

    path: Path
    text: str
    stamp: tuple[int, ...]
    """Changes whenever the audio file does."""
    modified: float
    text_modified: float


def holds_audio(folder: Path) -> bool:
    return folder.is_dir() and any(_pairs(folder))


def find_recordings(folder: Path) -> tuple[RecordingFile, ...]:
    return tuple(_describe(audio, transcript) for audio, transcript in sorted(_pairs(folder)))


def content_digest(files: Sequence[RecordingFile]) -> str:
    """Names the sound and words of recordings, whatever their files' names, order and dates."""
    return _digest((file.path.read_bytes(), file.text) for file in files)


def digest_as_stored(recordings: Sequence[Recording]) -> str:
    """The `content_digest` that recordings have, or would have once they were stored."""
    return _digest((portable(each.audio), _one_line(each.text)) for each in recordings)


def _digest(recordings: Iterable[tuple[bytes, str]]) -> str:
    lines = sorted(
        f"{_sha256(audio)} {_sha256(text.encode(errors='surrogatepass'))}\n"
        for audio, text in recordings
    )
    return _sha256("".join(lines).encode())


def outcome_path(folder: Path, model_name: str) -> Path:
    return folder / f"{_OUTCOME_PREFIX}{model_name}{SUFFIX}"


def find_outcomes(folder: Path) -> dict[str, Path]:
    """The files that refinement has left, by model name."""
    paths = sorted(folder.glob(outcome_path(folder, "*").name))
    return {path.stem.removeprefix(_OUTCOME_PREFIX): path for path in paths}


def split_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files that make up the voice, with its audio last, and all the others in its folder."""
    pairs = list(_pairs(folder))
    own = [*find_outcomes(folder).values(), folder / METADATA_FILE]
    own += [text for _, text in pairs if text] + [audio for audio, _ in pairs]
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return own, sorted(path for path in set(files) - set(own) if not _LITTER.fullmatch(path.name))


def as_files(recordings: Sequence[Recording], beside: Iterable[Path] = ()) -> dict[str, bytes]:
    """The files of new recordings, each transcript before its audio, under names not yet taken.

    Checking the audio and its length is up to the caller.
    """
    if not recordings:
        raise InvalidInput("a voice needs at least one recording")
    numbers = (re.fullmatch("sample-([0-9]{1,9})", caseless(path.stem)) for path in beside)
    first = 1 + max((int(match[1]) for match in numbers if match), default=0)
    files = {}
    for number, recording in enumerate(recordings, start=first):
        stem = f"sample-{number:0{len(str(len(recordings)))}}"
        try:
            files[f"{stem}.lab"] = recording.text.encode()
        except UnicodeEncodeError:
            raise InvalidInput("the transcript is not valid Unicode") from None
        audio = portable(recording.audio)
        files[stem + file_extension(audio)] = audio
    return files


def portable(audio: bytes) -> bytes:
    """A file that Fish's server can read too: the same one, or else a FLAC of it."""
    if file_extension(audio) in _KEPT_AS_UPLOADED:
        return audio
    clip = decode(audio, max_seconds=math.inf)
    flac = io.BytesIO()
    soundfile.write(flac, clip.samples, clip.sample_rate, format="FLAC", subtype="PCM_24")
    return flac.getvalue()


def _pairs(folder: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each audio file and its transcript. Like Fish, this looks in subfolders too."""
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(".")]
    names = {entry.name for entry in entries}
    loose_names = {caseless(name): name for name in sorted(names)}
    for entry in entries:
        path = Path(entry.path)
        if entry.is_dir(follow_symlinks=False):
            yield from _pairs(path)
        elif _AUDIO_SUFFIX.fullmatch(path.suffix):
            wanted = f"{path.stem}.lab"
            found = wanted if wanted in names else loose_names.get(caseless(wanted))
            yield path, folder / found if found else None


def _describe(audio: Path, transcript: Path | None) -> RecordingFile:
    status = audio.stat()
    return RecordingFile(
        path=audio,
        text=_read_transcript(transcript) if transcript else "",
        stamp=(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns),
        modified=status.st_mtime,
        text_modified=(transcript.stat() if transcript else status).st_mtime,
    )


def _read_transcript(path: Path) -> str:
    with naming(repr(path.name)):
        return _one_line(decode_text(path.read_bytes()))


def _one_line(transcript: str) -> str:
    """Chinese and Japanese lines are joined without a space."""
    text = "\n".join(filter(None, map(str.strip, transcript.splitlines())))
    return " ".join(_UNSPACED_BREAK.sub("", text).split())


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Details:
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    visibility: Visibility = "private"


class Style(BaseModel, extra="allow"):
    """A style inside `voice.json`, where the first release kept them. None is written now."""

    fitted_to: str
    """The digest of the recordings."""
    arrays: dict[str, JsonValue]

    @field_validator("arrays")
    @classmethod
    def _hold_numbers(cls, arrays: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name, values in arrays.items():
            array = np.array(values)
            if array.dtype.kind not in "if" or not (abs(array) <= np.finfo(np.float32).max).all():
                raise ValueError(f"{name!r} is not an array of finite numbers")
        return arrays

    def data(self) -> VoiceData:
        return {name: np.array(values, dtype=np.float32) for name, values in self.arrays.items()}


class Metadata(BaseModel, extra="allow"):
    """Keys that this release does not know are carried along, for the release that does."""

    version: int = VERSION
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    visibility: Visibility = "private"
    wants_refinement: bool = False
    refine_unasked: bool | None = None
    styles: dict[str, Style] = {}

    @property
    def details(self) -> Details:
        return Details(self.title, self.description, self.tags, self.visibility)

    def encode(self, **changes: object) -> bytes:
        try:
            fields = Metadata.model_validate(self.model_dump() | changes).model_dump()
            if fields["refine_unasked"] is None:
                del fields["refine_unasked"]
            return json.dumps(fields, ensure_ascii=False, indent=2).encode() + b"\n"
        except (ValidationError, UnicodeEncodeError):
            raise InvalidInput("the voice's details are malformed, or not valid Unicode") from None


def read_metadata(path: Path) -> Metadata:
    """Raises `InvalidInput` for a file that must be neither trusted nor overwritten."""
    try:
        document = from_json(decode_text(path.read_bytes()))
    except (InvalidInput, ValueError) as error:
        raise InvalidInput(f"{METADATA_FILE} is not valid JSON: {error}") from None
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InvalidInput(f'{METADATA_FILE} must be an object with "version": {VERSION}')
    if version > VERSION:
        raise InvalidInput(
            f"{METADATA_FILE} has version {version} and this release reads {VERSION}: "
            "upgrade Sonorant"
        )
    try:
        return Metadata.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise InvalidInput(f"{METADATA_FILE} has a bad {field}: {fault['msg']}") from None

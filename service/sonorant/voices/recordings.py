"""A voice's recordings, as Fish keeps them: audio files, each with a `.lab` of the same stem."""

import hashlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import soundfile

from sonorant.audio.decode import decode, file_extension
from sonorant.errors import InvalidInput
from sonorant.text.files import decode_text
from sonorant.voices.ids import caseless

MAX_RECORDING_SECONDS = 600
_KEPT_AS_UPLOADED = (".wav", ".flac", ".mp3")
_AUDIO_SUFFIX = re.compile(r"\.(wav|flac|mp3|og[ga]|opus|m4a|aac|webm|wma|caf|aif[fc]?)", re.I)
_UNSPACED = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_UNSPACED_BREAK = re.compile(f"(?<={_UNSPACED})\n(?={_UNSPACED})")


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

    def read(self) -> Recording:
        return Recording(self.path.read_bytes(), self.text)


def holds_audio(folder: Path) -> bool:
    return any(_pairs(folder))


def find_recordings(folder: Path) -> tuple[RecordingFile, ...]:
    return tuple(_describe(audio, transcript) for audio, transcript in sorted(_pairs(folder)))


def content_digest(files: Sequence[RecordingFile]) -> str:
    """Names the sound and words of recordings, whatever their files' names, order and dates."""
    lines = sorted(f"{_sha256(f.path.read_bytes())} {_sha256(f.text.encode())}\n" for f in files)
    return _sha256("".join(lines).encode())


def as_files(recordings: Sequence[Recording]) -> dict[str, bytes]:
    """The files of a new voice, by name. Audio that cannot be decoded is refused."""
    if not recordings:
        raise InvalidInput("a voice needs at least one recording")
    files = {}
    for number, recording in enumerate(recordings, start=1):
        stem = f"sample-{number:0{len(str(len(recordings)))}}"
        extension, audio = _portable(recording.audio)
        files[stem + extension] = audio
        try:
            files[f"{stem}.lab"] = recording.text.encode()
        except UnicodeEncodeError:
            raise InvalidInput("the transcript is not valid Unicode") from None
    return files


def _portable(audio: bytes) -> tuple[str, bytes]:
    """An extension and a file that Fish's server can read too."""
    clip = decode(audio, max_seconds=MAX_RECORDING_SECONDS)
    extension = file_extension(audio)
    if extension in _KEPT_AS_UPLOADED:
        return extension, audio
    flac = io.BytesIO()
    soundfile.write(flac, clip.samples, clip.sample_rate, format="FLAC", subtype="PCM_24")
    return ".flac", flac.getvalue()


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
    """The words on one line. Chinese and Japanese lines are joined without a space."""
    try:
        lines = decode_text(path.read_bytes()).splitlines()
    except InvalidInput as error:
        raise InvalidInput(f"{path.name!r}: {error}") from None
    text = "\n".join(filter(None, map(str.strip, lines)))
    return " ".join(_UNSPACED_BREAK.sub("", text).split())


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

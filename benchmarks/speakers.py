"""Folders of real speakers."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant_client import Client, ServeReferenceAudio
from tests.audio import signals


@dataclass(frozen=True)
class Speaker:
    name: str
    audio: bytes
    text: str

    @property
    def reference(self) -> ServeReferenceAudio:
        return ServeReferenceAudio(audio=self.audio, text=self.text)

    @property
    def clip(self) -> Clip:
        return decode(self.audio, max_seconds=600)


def read_speakers(folder: Path) -> list[Speaker]:
    """A clip each, with its transcript in a .lab file."""
    return [
        Speaker(path.stem, path.read_bytes(), path.with_suffix(".lab").read_text("utf-8").strip())
        for path in sorted(folder.iterdir())
        if path.suffix in (".flac", ".wav")
    ]


def speechocean_adults(folder: Path, *, held_out: bool) -> dict[str, list[tuple[Path, str]]]:
    """Each adult's recordings in a copy of speechocean762, with their words.

    Twenty adults are held out for measuring, and the others are for fitting.
    """

    def table(name: str) -> dict[str, str]:
        lines = [x for part in ("train", "test") for x in (folder / part / name).open()]
        return dict(line.strip().split(maxsplit=1) for line in lines)

    adults = sorted(name for name, age in table("spk2age").items() if int(age) >= 18)
    measured = set(random.Random(0).sample(adults, 20))
    paths, texts, utterances = table("wav.scp"), table("text"), table("spk2utt")
    return {
        name: [(folder / paths[x], f"{texts[x].capitalize()}.") for x in utterances[name].split()]
        for name in adults
        if (name in measured) == held_out
    }


def joined(recordings: Iterator[tuple[Path, str]], seconds: float) -> tuple[Clip, str]:
    """The next recordings, without their silent ends, until they last that long."""
    parts, texts = [], []
    for path, text in recordings:
        clip = decode(path.read_bytes(), max_seconds=600)
        loud = np.flatnonzero(abs(clip.samples) > 0.05 * abs(clip.samples).max())
        margin = clip.sample_rate // 5
        parts.append(clip.samples[max(loud[0] - margin, 0) : loud[-1] + margin])
        texts.append(text)
        if sum(map(len, parts)) >= seconds * clip.sample_rate:
            break
    return Clip(np.concatenate(parts), clip.sample_rate), " ".join(texts)


def read_pairs(folder: Path, client: Client) -> tuple[list[Speaker], list[Clip]]:
    """Each speaker, and another recording of them."""
    speakers, others = [], []
    if (folder / "WAVE").exists():
        for name, recordings in speechocean_adults(folder, held_out=True).items():
            clip, text = joined(unused := iter(recordings), 9)
            speakers.append(Speaker(name, wav(clip), text))
            others.append(joined(unused, 14)[0])
        return speakers, others
    for own in sorted(folder.iterdir()):
        audio = (own / "reference.flac").read_bytes()
        speakers.append(Speaker(own.name, audio, client.transcribe(audio).text))
        others.append(decode((own / "other-chapter.flac").read_bytes(), max_seconds=600))
    return speakers, others


def wav(clip: Clip) -> bytes:
    return signals.soundfile_bytes(clip.samples, clip.sample_rate, "WAV", "FLOAT")

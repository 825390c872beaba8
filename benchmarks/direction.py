"""How closely Kokoro follows pitch, volume and emphasis, beside the same sentence said plainly.

    python -m benchmarks.direction {pitch,volume,emphasis} [--languages TAG ...] [--sentences N]
        [--voices NAME ...] [--clones AUDIO ...] [--refined AUDIO ...]

The voices take turns at the English sentences. Other languages have their own built-in voices.
"""

import argparse
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import librosa
import numpy as np

from benchmarks.server import running_server
from benchmarks.texts import ENGLISH
from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant_client import Client, ServeReferenceAudio
from tests.support.judges import NaturalnessJudge, WordJudge

RATE, HOP = 16_000, 240
VOICES = ["linnet", "heron", "plover", "rook", "robin(2)+finch(1)"]
AMOUNTS = {"pitch": (-6, -4, -2, 2, 4, 6, 12), "volume": (-20, -12, -6, -3, 3, 6, 10)}
TOLERANCES = {"pitch": 0.5, "volume": 1.0}
WHISPER_SECONDS = 28
CONTEXT_SECONDS = 0.21
"""pYIN needs the sound around a word to decide that it is voiced."""


@dataclass(frozen=True)
class Take:
    clip: Clip
    words: list[Any]

    def between(self, start: float, end: float) -> np.ndarray:
        return self.clip.samples[round(start * RATE) : round(end * RATE)]

    def pitch(self, start: float, end: float) -> np.ndarray:
        """pYIN's track in semitones, NaN where it hears no voice."""
        before = min(start, CONTEXT_SECONDS)
        samples = self.between(start - before, end + CONTEXT_SECONDS)
        f0 = librosa.pyin(samples, fmin=50, fmax=800, sr=RATE, frame_length=800, hop_length=HOP)[0]
        first, count = round(before * RATE / HOP), round((end - start) * RATE / HOP)
        return 12 * np.log2(f0[first : first + count])

    def volume(self, start: float, end: float) -> float:
        return float(10 * np.log10(np.mean(self.between(start, end) ** 2)))


@dataclass(frozen=True)
class Case:
    client: Client
    text: str
    language: str
    voice: dict[str, Any]

    def say(self, text: str | None = None, **options: Any) -> Take:
        speech = self.client.tts_with_timestamps(
            text or self.text, language=self.language, seed=1, **self.voice, **options
        )
        return Take(decode(speech.audio, max_seconds=60).resampled(RATE), speech.words)

    def say_marked(self, plain: Take, index: int, before: str, after: str = "") -> Take:
        """With those marks around one of the words."""
        start = end = 0
        for word in plain.words[: index + 1]:
            start = self.text.index(word.text, end)
            end = start + len(word.text)
        take = self.say(self.text[:start] + before + self.text[start:end] + after + self.text[end:])
        assert len(take.words) == len(plain.words), self.text
        return take


def cases(client: Client, arguments: argparse.Namespace) -> Iterator[Case]:
    english = [{"reference_id": name} for name in arguments.voices] + [
        {"references": [ServeReferenceAudio(audio=path.read_bytes(), text="")], "refine": refine}
        for refine, paths in ((False, arguments.clones), (True, arguments.refined))
        for path in paths
    ]
    for language in arguments.languages:
        texts, voices = [text for text in ENGLISH[8:] if len(text.split()) > 5], english
        if language != "en":
            path = Path(__file__).with_name("sentences") / f"{language}.txt"
            texts = path.read_text("utf-8").splitlines()
            built_in = (voice for voice in client.describe_voices() if voice.kind == "built-in")
            voices = [{"reference_id": x.id} for x in built_in if x.language == language]
        for text, voice in zip(texts[: arguments.sentences], cycle(voices)):
            yield Case(client, text, language, voice)


def change(setting: str, plain: Take, take: Take, start: float, end: float) -> float:
    """For pitch, the median over the frames that are voiced in both."""
    first, second = (getattr(each, setting)(start, end) for each in (plain, take))
    return float(np.nanmedian(second - first))


def report_setting(setting: str, every: list[Case]) -> None:
    errors, side_effects = defaultdict(list), []
    for case, amount in zip(every, cycle(AMOUNTS[setting])):
        plain, whole = case.say(), case.say(**{setting: amount})
        middle = len(plain.words) // 2
        tagged = case.say_marked(plain, middle, f"[{setting}:{amount}]")
        point, end = plain.words[middle].start, min(x.words[-1].end for x in (plain, whole))
        errors["request", amount].append(change(setting, plain, whole, 0, end) - amount)
        errors["after a tag", amount].append(change(setting, plain, tagged, point, end) - amount)
        errors["before a tag", 0].append(change(setting, plain, tagged, 0, point))
        side_effects.append(change("volume", plain, whole, 0, end))
    for (place, amount), values in sorted(errors.items()):
        within = sum(abs(value) <= TOLERANCES[setting] for value in values)
        print(f"{place:13}{amount:+4}: {within} of {len(values)} within tolerance,", end=" ")
        print(f"mean error {np.mean(values):+.2f}, worst {max(values, key=abs):+.2f}")
    if setting == "pitch":
        median, worst = np.percentile(np.abs(side_effects), [50, 100])
        print(
            f"a request's pitch moves its volume by {median:.1f} dB (median), {worst:.1f} (worst)"
        )


def prominence(take: Take, index: int) -> list[float]:
    """A word's length, pitch and volume, and the sentence's length, which needs no timestamps."""
    start, end = take.words[index].start, take.words[index].end
    pitch = np.nanmedian(take.pitch(start, end))
    return [end - start, pitch, take.volume(start, end), take.clip.seconds]


def error_rate(judge: WordJudge, clips: list[Clip], texts: list[str], language: str) -> float:
    """Whisper takes as long over any clip up to 30 seconds, so it gets several sentences at once.

    It may then leave whole ones out, so a group with many errors is heard again one by one.
    """
    size, rates, weights = int(WHISPER_SECONDS / max(clip.seconds for clip in clips)), [], []
    for start in range(0, len(clips), size):
        group, said = clips[start : start + size], texts[start : start + size]
        joined = Clip(np.concatenate([clip.samples for clip in group]), RATE)
        rate = judge.error_rate([joined], [" ".join(said)], language)
        rates.append(rate if rate < 15 else judge.error_rate(group, said, language))
        weights.append(sum(len(text if language == "zh" else text.split()) for text in said))
    return float(np.average(rates, weights=weights))


def report_emphasis(every: list[Case]) -> None:
    rng, changes, takes = random.Random(0), [], []
    for case in every:
        plain = case.say()
        index = rng.choice([i for i, word in enumerate(plain.words) if re.search(r"\w", word.text)])
        stressed = case.say_marked(plain, index, "<emphasis>", "</emphasis>")
        changes.append(np.subtract(prominence(stressed, index), prominence(plain, index)))
        takes.append((plain.clip, stressed.clip))
        if not (changes[-1][:3] > 1e-3).all():
            print(f"missed {plain.words[index].text!r} in {case.text!r}: {changes[-1].round(2)}")
    seconds, semitones, decibels, _ = np.nanmedian(changes, 0)
    gained = np.array(changes) > 1e-3
    print(f"{gained[:, 3].sum()} of {len(every)} sentences are longer")
    print(f"{gained[:, :3].all(1).sum()} of {len(every)} words are longer, higher and louder,")
    print(f"by {seconds * 1e3:.0f} ms, {semitones:.1f} semitones and {decibels:.1f} dB (medians)")
    naturalness, words = NaturalnessJudge(), WordJudge()
    for name, clips in zip(("plain", "emphasised"), zip(*takes, strict=True), strict=True):
        print(f"{name:11} Distill-MOS {np.mean([naturalness.score(clip) for clip in clips]):.2f}")
        for language in sorted({case.language for case in every} & {"en", "zh"}):
            chosen = [i for i, case in enumerate(every) if case.language == language]
            speech = [clips[i] for i in chosen], [every[i].text for i in chosen]
            print(f"{'':11} errors in {language}: {error_rate(words, *speech, language):.1f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setting", choices=[*AMOUNTS, "emphasis"])
    parser.add_argument("--languages", nargs="+", default=["en"])
    parser.add_argument("--sentences", type=int, help="how many in each language")
    parser.add_argument("--voices", nargs="*", default=VOICES)
    parser.add_argument("--clones", nargs="*", type=Path, default=[])
    parser.add_argument("--refined", nargs="*", type=Path, default=[])
    arguments, flags = parser.parse_known_args()
    with running_server(*flags) as server:
        every = list(cases(server.client, arguments))
        if arguments.setting == "emphasis":
            report_emphasis(every)
        else:
            report_setting(arguments.setting, every)


if __name__ == "__main__":
    main()

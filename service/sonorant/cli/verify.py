"""`sonorant verify`: whether a model speaks and clones, and how fast."""

import io
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import soundfile
import typer

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.decode import decode
from sonorant.audio.timbre import timbre_distance
from sonorant.cli import inputs, options
from sonorant.cli.terminal import printable, warn
from sonorant.engines.reference_voices import clip_path, transcript_of
from sonorant.errors import EngineFailure, InvalidInput
from sonorant_client import Client, ServeReferenceAudio

# No numbers, names or compounds, which a recogniser may rightly spell another way.
SENTENCES = (
    "Please leave the key under the green chair in the kitchen.",
    "The train was late again, so we walked home along the river.",
    "Would you like some more bread with your soup?",
)
MOST_WORD_ERRORS = 0.3
"""Sound speech scores near 0 even with the smallest Whisper, and garbage near 1 or above."""
SAMPLE_RATE = 44_100
AUDIBLE = 10 ** (-50 / 20)
SHIPPED_REFERENCE = "heron"
"""A man, so that a clone of him is plainly not the default voice."""


@dataclass(frozen=True)
class Trial:
    """One sentence as it was spoken, and how long that took."""

    clip: Clip
    first_audio: float | None
    """Seconds until the first audible sample, if there was one."""
    seconds_taken: float


@options.taking(*options.SPEECH_MODEL, options.ASR_MODEL)
def verify(
    context: typer.Context,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="CLIP", help="The voice to clone.  [default: a shipped clip]"),
    ] = None,
    reference_text: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="What it says.  [default: its .lab, or transcribed]"),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep what was spoken, to listen to.")
    ] = None,
) -> None:
    """Check that a model speaks and clones, and how fast.

    It says a few sentences in its default voice and in a cloned one, and Whisper transcribes them.
    If they are not understood, the exit status is 1.
    """
    if reference is None and reference_text is not None:
        raise InvalidInput("--reference-text needs --reference")
    text = reference_text if reference else transcript_of(SHIPPED_REFERENCE)
    recording = inputs.reference(reference or clip_path(SHIPPED_REFERENCE), text)
    if save:
        save.mkdir(parents=True, exist_ok=True)
    with options.client_for(context) as client:
        name = client.list_models()[0]
        # All are spoken first, so that loading Whisper disturbs no timing.
        default, cloned = _trials(client, name), _trials(client, name, recording)
        if save:
            (save / "default.wav").write_bytes(_as_wav(_joined(default)))
            (save / "cloned.wav").write_bytes(_as_wav(_joined(cloned)))
        rates = [
            _report("The default voice", client, default),
            _report(f"\nA clone of {reference or 'a shipped clip'}", client, cloned),
        ]
    original = decode(recording.audio, max_seconds=math.inf)
    near, far = (timbre_distance(_joined(trials), original) for trials in (cloned, default))
    _print("timbre", f"{near:.1f} dB from the reference; the default voice is {far:.1f} dB from it")
    if max(rates) > MOST_WORD_ERRORS:
        limit = f"{MOST_WORD_ERRORS:.0%}"
        raise EngineFailure(f"{name} is not understood: its word error rate is over {limit}")
    if near >= far:
        problem = f"{name}'s clone is no nearer to the reference than its default voice is"
        if reference is None:
            raise EngineFailure(problem)
        warn(problem)  # The user's speaker may just be like the default voice.


def _trials(client: Client, model: str, *references: ServeReferenceAudio) -> list[Trial]:
    # This loads the model and prepares the voice, which happens once and so is not timed.
    client.tts("Hello.", model=model, references=references)
    trials = []
    for seed, text in enumerate(SENTENCES):
        pcm, first_audio, began = bytearray(), None, time.perf_counter()
        for chunk in client.stream(
            text, model=model, references=references, format="pcm", seed=seed, language="en"
        ):
            pcm += chunk
            if first_audio is None and np.abs(_samples(chunk)).max() > AUDIBLE:
                first_audio = time.perf_counter() - began
        seconds_taken = time.perf_counter() - began
        trials.append(Trial(Clip(_samples(pcm), SAMPLE_RATE), first_audio, seconds_taken))
    return trials


def _as_wav(clip: Clip) -> bytes:
    soundfile.write(file := io.BytesIO(), clip.samples, clip.sample_rate, format="WAV")
    return file.getvalue()


def _samples(pcm: bytes | bytearray) -> Samples:
    return np.asarray(np.frombuffer(pcm, "<i2") / 2**15, np.float32)


def _joined(trials: Sequence[Trial]) -> Clip:
    return Clip(np.concatenate([trial.clip.samples for trial in trials]), SAMPLE_RATE)


def _report(title: str, client: Client, trials: Sequence[Trial]) -> float:
    """Print what Whisper hears, and the figures. Returns the word error rate."""
    heard = [client.transcribe(_as_wav(trial.clip), language="en").text for trial in trials]
    typer.secho(title, bold=True)
    for text, transcript in zip(SENTENCES, heard, strict=True):
        _print("said", text)
        _print("heard", printable(transcript))
    rate = word_error_rate(SENTENCES, heard)
    _print("WER", f"{rate:.1%}")
    if waits := [trial.first_audio for trial in trials if trial.first_audio is not None]:
        rtf = sum(trial.seconds_taken for trial in trials) / _joined(trials).seconds
        _print("first audio", f"{1000 * median(waits):.0f} ms")
        _print("RTF", f"{rtf:.3f}")
    return rate


def _print(label: str, value: str) -> None:
    typer.echo(f"{label:<13}{value}")


def word_error_rate(said: Sequence[str], heard: Sequence[str]) -> float:
    """Words added, dropped or changed. difflib's alignment can count too many, never too few."""
    ours, theirs = (re.findall(r"[\w']+", " ".join(texts).lower()) for texts in (said, heard))
    edits = SequenceMatcher(a=ours, b=theirs, autojunk=False).get_opcodes()
    errors = sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in edits if kind != "equal")
    return errors / len(ours)

"""Engines that someone wrote against the first release still load and speak.

They stand for code that we cannot edit, so keep their imports and annotations as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytest

from sonorant.engines import catalogue, hub
from sonorant.engines.decoder import batching
from sonorant.engines.interface import (
    Audio,
    Done,
    LoadOptions,
    NeedsText,
    Prepare,
    Result,
    Spec,
    SpeechEngine,
    Usage,
    VoiceData,
)
from sonorant.engines.stepping import GeneratorEngine, Steps
from sonorant.text.segment import SegmentSizes
from sonorant_client import Client
from tests.support.serving import serving_checkpoint

RATE = 16_000
SAMPLES_PER_WORD = 1600
MARKER = "pitch.txt"


def tone(pitch):
    phase = 2 * np.pi * pitch * np.arange(SAMPLES_PER_WORD) / RATE
    return Audio((0.3 * np.sin(phase)).astype(np.float32))


class OneVoice:
    """What `SpeechEngine` asks for beside jobs."""

    sample_rate = RATE
    voices = ()

    def __init__(self, pitch: float) -> None:
        self.voice = {"pitch": np.array([pitch], np.float32)}

    def find_style(self, name: str) -> VoiceData | None:
        return None


class OneAtATime(OneVoice, GeneratorEngine):
    """Hums a tone for each word."""

    def run(self, spec: Spec) -> Steps:
        if isinstance(spec, Prepare):
            yield [Result(self.voice)]
            return
        while (segment := (yield [NeedsText()])) is not None:
            for _ in segment.words:
                yield [tone(spec.voice["pitch"][0])]


@dataclass
class State:
    pitch: float
    decoded: Audio | None = None


class Batched(OneVoice, batching.BatchingEngine[State]):
    """The same, but its tones come from the pass that jobs share."""

    def advance(self, states: Sequence[State]) -> None:
        for state in states:
            state.decoded = tone(state.pitch)

    def run(self, spec: Spec) -> batching.Steps[State]:
        if isinstance(spec, Prepare):
            yield [Result(self.voice)]
            return
        while (segment := (yield [NeedsText()])) is not None:
            state = State(spec.voice["pitch"][0])
            for _ in segment.words:
                yield batching.Advance(state, [state.decoded] if state.decoded else [])
            yield [state.decoded] if state.decoded else []
        yield [Done("stop", Usage(1, 1))]


def load(options: LoadOptions) -> SpeechEngine:
    engine = {"one-at-a-time": OneAtATime, "batched": Batched}[options.model]
    return engine(float(hub.fetch_file(options, MARKER).read_text()))


@pytest.mark.parametrize("name", ["one-at-a-time", "batched"])
def test_an_engine_added_to_the_catalogue_speaks(name, tmp_path, monkeypatch):
    model = catalogue.Model(
        name=name,
        module=__name__,
        source="nobody/hum",
        revision=None,
        marker=MARKER,
        licence="Apache-2.0",
        size="1 parameter",
        languages=("en",),
        capabilities=("speech",),
        verified="by this test",
        segment_sizes=SegmentSizes(first=100, longest=200, growth=4.0),
        speed_range=(1.0, 1.0),
    )
    monkeypatch.setattr(catalogue, "MODELS", (*catalogue.MODELS, model))
    (tmp_path / MARKER).write_text("440")
    with serving_checkpoint(tmp_path, tmp_path / "voices") as (_, url), Client(url) as client:
        pcm = client.tts("One two three.", format="pcm", sample_rate=RATE)
    expected = np.tile(tone(440).samples, 3)
    # The server steers the loudness, so each stretch is the tone at a gain of its own.
    heard = np.frombuffer(pcm, "<i2") / 32768
    for found, wanted in zip(np.split(heard, 12), np.split(expected, 12), strict=True):
        assert np.corrcoef(found, wanted)[0, 1] > 0.999
        assert found.std() > wanted.std() / 2

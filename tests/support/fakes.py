"""Stand-ins for the models, so that tests run the real pipeline without weights.

    with fake_synthesizer(tmp_path, max_queue=2) as synthesizer:
        synthesizer.speak(SpeechRequest(seed=1), "Hello there.").whole()
        assert synthesizer.engine.spoken == ["Hello there."]

The speech engine sings each word as a tone that depends on the word, the voice and the seed.
"""

import io
import time
import wave
import zlib
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from threading import Event

import numpy as np

from sonorant.audio.decode import decode
from sonorant.engines.catalogue import RECOGNISER, find_model
from sonorant.engines.interface import (
    Audio,
    Chat,
    Decode,
    Done,
    Encode,
    NamedVoice,
    NeedsText,
    Part,
    Phrase,
    Prepare,
    Progress,
    Refine,
    Result,
    Speak,
    Transcript,
    WordMark,
)
from sonorant.engines.reference_voices import clip_path
from sonorant.engines.stepping import GeneratorEngine
from sonorant.synthesis.synthesizer import WARM_UP_TEXT, Synthesizer
from tests.support.serving import IsolatedSettings

SAMPLE_RATE = 24_000
SECONDS_PER_WORD = 0.1
STOCK_VOICE = "af_stock"
VOICES = (NamedVoice("ada", "A woman"), NamedVoice("ben", "A man"), NamedVoice("cleo", "A woman"))
FAKE_MODEL = replace(
    find_model("kokoro"),
    name="fake",
    capabilities=("speech", "voice matching", "refinement", "timestamps"),
    follows=("phonemes",),
    voices=VOICES,
    stock_voices=partial(list, [NamedVoice(STOCK_VOICE, "A stock voice")]),
    stock_files={},
)
FAKE_AGENT_MODEL = replace(find_model("fish-agent"), name="fake agent", voices=())
HEARD = "These are the words that were heard."
"""What the fake recogniser hears in any audio."""
STYLE_SIZE = 40_000
"""The numbers in a refined style. Like Kokoro's, they are exact in float16."""
DEADLINE = 20


def wait_until(condition):
    """Return the first true value of `condition()`."""
    give_up = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.002)
    return value


@cache
def _speech():
    """Two seconds and a bit without a pause."""
    clip = decode(clip_path("heron").read_bytes(), max_seconds=60, sample_rate=16_000)
    return clip.samples[1_600:37_600]


def reference_wav(pitch=140.0, seconds=2.0, sample_rate=16_000):
    """A WAV file of speech, repeated to that length. Each pitch is another speaker; 0 is silent."""
    speech, speed = _speech(), (16_000 + 20 * (pitch - 140)) / sample_rate
    played = np.interp(np.arange(0, len(speech), speed), np.arange(len(speech)), speech)
    samples = np.resize(played, round(seconds * sample_rate))
    samples *= 0.4 / np.abs(played).max() if pitch else 0
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, sample_rate, 0, "NONE", ""))
        writer.writeframes((samples * 32767).astype("<i2").tobytes())
    return file.getvalue()


class Gate:
    """Holds a thread in `pass_through` from `close` until `open`. `reached` says it is held."""

    def __init__(self):
        self._open = Event()
        self.reached = Event()
        self.open()

    def close(self):
        self.reached.clear()
        self._open.clear()

    def open(self):
        self._open.set()

    def pass_through(self):
        if not self._open.is_set():
            self.reached.set()
            assert self._open.wait(DEADLINE), "the gate was never opened"


@dataclass(eq=False)
class SpeakLog:
    """What one `Speak` job was given, and how far it got."""

    spec: Speak
    segments: list = field(default_factory=list)
    blocks: int = 0
    closed: bool = False

    @property
    def text(self):
        return " ".join(segment.text for segment in self.segments if segment.words)


def _number(*parts):
    return zlib.crc32(repr(parts).encode())


def _voice(*parts):
    return {"timbre": np.array([_number(*parts) % 2**24], np.float32)}


def _heard_in(references):
    return [zlib.crc32(reference.clip.samples.tobytes()) for reference in references]


def timbre(voice):
    """The number that tells one of the fake engine's voices from another."""
    return int(voice["timbre"][0])


class FakeEngine(GeneratorEngine):
    """One block of audio a word. The knobs can be turned at any time."""

    sample_rate = SAMPLE_RATE
    side_by_side = True

    def __init__(self):
        self.utterances = []
        self.prepared = []
        self.refined = []
        self.fail_on_block = None
        """Raise in place of this block of every utterance, counting from 1."""
        self.never_end = False
        self.gate = Gate()
        """Passed before every block of audio after the first `free_blocks` of an utterance."""
        self.free_blocks = 0
        self.prepare_gate = Gate()
        self.hold_refinement = False
        """Keep refinement at half way. Unlike a gate, this leaves the worker free."""
        self.refinement_error = None
        self.passes_probes = False
        """Say the warm-up text whatever the knobs are, and leave it out of `utterances`."""

    @property
    def spoken(self):
        return [utterance.text for utterance in self.utterances]

    def find_style(self, name):
        return _voice(name)

    def mix(self, voices, weights):
        return _voice([timbre(voice) for voice in voices], weights)

    def run(self, spec):
        return {Speak: self._speak, Prepare: self._prepare, Refine: self._refine}[type(spec)](spec)

    def _prepare(self, spec):
        self.prepared.append(spec)
        for _ in range(3):
            self.prepare_gate.pass_through()
            yield []
        yield [Result(spec.style or _voice(_heard_in(spec.references)))]

    def _refine(self, spec):
        self.refined.append(spec)
        yield [Progress(0.5)]
        while self.hold_refinement:
            time.sleep(0.005)
            yield [Progress(0.5)]
        if self.refinement_error:
            raise self.refinement_error
        style = _voice("refined", _heard_in(spec.references))
        norms = np.random.default_rng(timbre(style)).normal(size=STYLE_SIZE).astype(np.float16)
        yield [Progress(1.0), Result(style | {"norms": norms.astype(np.float32)})]

    def _speak(self, spec):
        utterance = SpeakLog(spec)
        self.utterances.append(utterance)
        seconds, now = SECONDS_PER_WORD / spec.speed, 0.0
        try:
            while (segment := (yield [NeedsText()])) is not None:
                if self.passes_probes and segment.words and WARM_UP_TEXT.startswith(segment.text):
                    self.utterances.remove(utterance)
                    while (yield [NeedsText()]):
                        pass
                    return
                utterance.segments.append(segment)
                for word in segment.words:
                    tone = self._tone(utterance, word.spoken.strip(), seconds)
                    yield [WordMark(word, now, now + seconds), tone]
                    now += seconds
                if segment.pause:
                    yield [Audio(np.zeros(round(segment.pause * SAMPLE_RATE), np.float32))]
                    now += segment.pause
            while self.never_end:
                yield [self._tone(utterance, "and on", seconds)]
        finally:
            utterance.closed = True

    def _tone(self, utterance, word, seconds):
        if utterance.blocks >= self.free_blocks:
            self.gate.pass_through()
        utterance.blocks += 1
        if utterance.blocks == self.fail_on_block:
            raise RuntimeError("the fake engine was told to fail")
        pitch = (
            200 + _number(word, timbre(utterance.spec.voice), utterance.spec.seed) % 80_000 / 100
        )
        t = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
        return Audio((0.3 * np.sin(2 * np.pi * pitch * t)).astype(np.float32))


class FakeAgent(FakeEngine):
    """A model with a codec and chat, and no built-in voices.

    A frame is 100 samples, and both of its codes are their peak in thousandths. Sample n of a chat
    says the last message's parts again, n + 1 times over.
    """

    side_by_side = False
    mix = None

    def __init__(self):
        super().__init__()
        self.chats = []
        self.open_chats = 0

    def run(self, spec):
        bodies = {Encode: self._encode, Decode: self._decode, Chat: self._chat}
        return bodies.get(type(spec), super().run)(spec)

    def _encode(self, spec):
        assert spec.clip.sample_rate == SAMPLE_RATE
        frames = spec.clip.samples[: len(spec.clip.samples) // 100 * 100].reshape(-1, 100)
        yield [Result(np.tile(np.abs(frames).max(axis=1) * 1000, (2, 1)).astype(np.int64))]

    def _decode(self, spec):
        for code in spec.codes[0]:
            yield [Audio(np.full(100, code / 1000, np.float32))]

    def _chat(self, spec):
        self.chats.append(spec)
        self.open_chats += 1
        parts = spec.messages[-1].parts * len(self.chats)
        try:
            for count, part in enumerate(cycle(parts) if self.never_end else parts):
                if count == spec.sampling.max_new_tokens:
                    yield [Done("length")]
                if count + 1 == self.fail_on_block:
                    raise RuntimeError("the fake engine was told to fail")
                yield [Part(part)]
        finally:
            self.open_chats -= 1


class FakeRecogniser(GeneratorEngine):
    side_by_side = True

    def __init__(self):
        self.text = HEARD
        self.phrases = ()
        """By default, the text is one phrase as long as the clip."""
        self.asked = []
        self.loads = 0
        self.load_gate = Gate()
        self.load_error = None

    def load(self):
        self.loads += 1
        self.load_gate.pass_through()
        if self.load_error:
            raise self.load_error
        return self

    def run(self, spec):
        self.asked.append(spec)
        yield []
        texts = self.text.split() if spec.word_times else []
        times = np.linspace(0, spec.clip.seconds, len(texts) + 1).tolist()
        words = tuple(map(Phrase, texts, times, times[1:]))
        phrases = self.phrases or (Phrase(self.text, 0.0, spec.clip.seconds, words),)
        yield [Result(Transcript(self.text, spec.language or "en", phrases))]


class FakeSynthesizer(Synthesizer):
    """The real synthesizer on fake models, not yet started. It closes at the end of a `with`."""

    def __init__(
        self, voices_folder, *, engine=None, model=FAKE_MODEL, others=None, observer=None, **limits
    ):
        """`others` has a function that loads the engine for each further model."""
        self.engine = engine or FakeEngine()
        self.recogniser = FakeRecogniser()
        model = replace(model, voices=getattr(self.engine, "voices", model.voices))
        self.load_gate = Gate()
        loaders = {model: self._load, **(others or {}), RECOGNISER: self.recogniser.load}
        defaults = {"refinement_cache": Path(voices_folder, ".refinements"), "threads": 1}
        settings = IsolatedSettings(voices=voices_folder, **defaults | limits)
        super().__init__(list(loaders)[:-1], lambda each: loaders[each](), settings, observer)

    def _load(self):
        self.load_gate.pass_through()
        return self.engine

    @property
    def queue_depth(self):
        return self.queue.depth

    def close(self):
        self.load_gate.open()
        self.engine.gate.open()
        self.engine.prepare_gate.open()
        self.recogniser.load_gate.open()
        super().close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


def fake_synthesizer(voices_folder, *, background_work=True, **options):
    """A ready `FakeSynthesizer`, its warm-up already dropped from `engine.utterances`."""
    synthesizer = FakeSynthesizer(voices_folder, **options)
    synthesizer.start(background_work=background_work)
    synthesizer.wait_until_ready()
    synthesizer.engine.utterances.clear()
    synthesizer.engine.passes_probes = True
    return synthesizer

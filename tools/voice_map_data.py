"""What the voice map is trained on: real speakers, each aligned with Kokoro's reading of them."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path

import torch
from rich.progress import track
from torch import Tensor

from benchmarks.speakers import joined, speechocean_adults
from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant.engines.catalogue import load_recogniser
from sonorant.engines.interface import Result, Transcribe
from sonorant.engines.kokoro.analysis import TELEPHONE, WIDE, SpeechAnalysis, decibels
from sonorant.engines.kokoro.matching.alignment import Alignment, pair_by_dtw
from sonorant.engines.kokoro.matching.evidence import Comparison, Evidence
from sonorant.engines.kokoro.matching.offsets import AdaptableNorms
from sonorant.engines.kokoro.matching.reading import read, warp
from sonorant.engines.kokoro.matching.voice_map import (
    ANCHORS_HZ,
    VoiceMap,
    pooled_f0,
    standardised,
)
from sonorant.engines.kokoro.matching.wav2vec2 import Wav2Vec2
from sonorant.engines.kokoro.network.generator import SAMPLE_RATE
from sonorant.engines.kokoro.network.model import DecoderInput, Network
from sonorant.engines.kokoro.pipeline import Pipeline
from sonorant.engines.kokoro.prosody import F0Stats
from sonorant.engines.kokoro.streaming import CALIBRATION_SENTENCE, calibrate
from sonorant.engines.kokoro.voices import Style, built_in_styles
from sonorant.engines.stepping import run_to_end
from tests.support.degrade import degrade
from tests.support.driving import run
from tests.support.kokoro import SENTENCES, segment

Tensors = dict[str, Tensor]

MEN, WOMEN = ("heron", "osprey", "finch"), ("wren", "linnet", "robin")
ANCHOR_WOMEN_SHARES = (0.0, 0.15, 0.85, 1.0)
PROSODY = "heron"
"""Clones of both men and women sound more natural with it than with another's, or with a blend."""
SKETCH_SENTENCES = 20
AXES = 64
MAX_SPEED_CHANGE = 0.11
"""As a logarithm. Speech that is played faster or slower passes for another speaker's."""
MIN_PAIRS = 320


def anchors(pipeline: Pipeline) -> Tensors:
    """Blends of the American built-in voices, each calibrated at its own pitch."""
    styles = {name: style for name, (_, style) in built_in_styles().items()}
    men, women = (
        torch.stack([torch.cat([styles[x].timbre, styles[x].prosody]) for x in names]).mean(0)
        for names in (MEN, WOMEN)
    )
    rows = []
    for hertz, share in zip(ANCHORS_HZ, ANCHOR_WOMEN_SHARES, strict=True):
        style = Style(*men.lerp(women, share).chunk(2))
        own = F0Stats.of(run_to_end(pipeline.predict(CALIBRATION_SENTENCE, style)).f0)
        voice = run_to_end(calibrate(pipeline, style, F0Stats(math.log(hertz), own.spread)))
        norms = pipeline.network.norms(voice.adain)
        rows.append((style.timbre, style.prosody, norms, torch.tensor(astuple(own))))
    names = "anchors.timbre", "anchors.prosody", "anchors.norms", "anchors.f0"
    return dict(zip(names, map(torch.stack, zip(*rows, strict=True)), strict=True))


def speaking_prosody(pipeline: Pipeline) -> Tensors:
    """The anchors' prosody in the shipped map. Training reads with their own, which differ."""
    _, style = built_in_styles()[PROSODY]
    own = F0Stats.of(run_to_end(pipeline.predict(CALIBRATION_SENTENCE, style)).f0)
    rows = {"anchors.prosody": style.prosody, "anchors.f0": torch.tensor(astuple(own))}
    return {name: row.repeat(len(ANCHORS_HZ), 1) for name, row in rows.items()}


def feature_space(pipeline: Pipeline, voice_map: VoiceMap) -> Tensors:
    """The decoder's features' statistics and principal axes, and their regression on a spectrum."""
    network, rng = pipeline.network, torch.Generator().manual_seed(0)
    features, spectra, spoken = [], [], []
    pitches = torch.linspace(math.log(90), math.log(250), SKETCH_SENTENCES).tolist()
    for pitch, text in zip(pitches, SENTENCES, strict=False):
        voice = voice_map.blend(network, F0Stats(pitch, 0.3))
        prediction = run_to_end(pipeline.predict(pipeline.chunks(segment(text))[0], voice.style))
        inputs = prediction.without_last_token().decoder_input(network, voice.f0_transform, rng)
        speech = SpeechAnalysis(network.render(inputs, range(len(inputs)), voice.adain))
        spectra.append(decibels(speech.relative_power + 1e-7))
        features.append(network.decode(inputs, voice.adain))
        spoken.append(features[-1][speech.speech_frames])
    x, y, rows = torch.cat([*map(standardised, features)]), torch.cat(spectra), torch.cat(spoken)
    centre, scale = rows.mean(0), 1 / rows.std(0)
    return {
        "sketch": torch.linalg.solve(x.T @ x + 0.01 * len(x) * torch.eye(x.shape[1]), x.T @ y),
        "centre": centre,
        "scale": scale,
        "axes": torch.linalg.eigh(((rows - centre) * scale).T.cov()).eigenvectors[:, -AXES:],
    }


def recordings(speech: Path, speechocean: Path, work: Path) -> Iterator[tuple[str, Clip, str]]:
    """Each speaker's name, clip and words. Whisper's transcripts are kept in `work`."""
    whisper = cache(lambda: load_recogniser("openai/whisper-base", "cpu"))
    for path in sorted(path for path in speech.iterdir() if path.suffix in (".flac", ".wav")):
        clip, text = decode(path.read_bytes(), max_seconds=600), work / f"{path.stem}.lab"
        if not text.exists():
            events = run(whisper(), Transcribe(clip, "en"))
            text.write_text(next(e.value.text for e in events if isinstance(e, Result)), "utf-8")
        yield path.stem, clip, text.read_text("utf-8")
    for name, own in speechocean_adults(speechocean, held_out=False).items():
        yield f"speechocean-{name}", *joined(iter(own), 14)


def aligned(pipeline: Pipeline, voice_map: VoiceMap, clip: Clip, text: str) -> Tensors:
    """A recording with Kokoro's reading of it. It is empty if too little of the two agrees."""
    speech = SpeechAnalysis(torch.from_numpy(clip.resampled(SAMPLE_RATE).samples))
    voice = voice_map.blend(pipeline.network, pooled_f0([speech]))
    reading = run_to_end(read(pipeline, voice, [segment(text)], 1000))
    pairs = reading and pair_by_dtw(voice_map.sketch(reading.decoded), speech, complete=True)
    if not pairs or len(pairs.reference_frames[pairs.trusted].unique()) < MIN_PAIRS:
        return {}
    return {
        "samples": speech.samples,
        "real_f0": speech.f0,
        "text": reading.inputs.text.half(),
        "f0": reading.inputs.f0,
        "energy": reading.inputs.energy,
        "path": torch.stack([pairs.synthetic_frames, pairs.reference_frames, pairs.trusted]),
    }


def read_speakers(
    pipeline: Pipeline, voice_map: VoiceMap, speech: Path, speechocean: Path, work: Path
) -> dict[str, Tensors]:
    speakers = {}
    for name, clip, text in track(recordings(speech, speechocean, work), "Aligning"):
        if not (path := work / f"{name}.pt").exists():
            torch.save(aligned(pipeline, voice_map, clip, text), path)
        speakers[name] = torch.load(path, mmap=True)
    return {name: speaker for name, speaker in speakers.items() if speaker}


@dataclass(frozen=True)
class Case:
    """A speaker at one speed."""

    network: Network
    features: Wav2Vec2
    comparison: Comparison
    norms: AdaptableNorms
    clean: Evidence
    spoiled: Evidence
    """From the same recording through another microphone, room and noise."""

    @classmethod
    def of(
        cls,
        network: Network,
        voice_map: VoiceMap,
        features: Wav2Vec2,
        speaker: Tensors,
        speed: float,
        rng: torch.Generator,
    ) -> "Case":
        alignment = _at_speed(speaker, speed)
        speech, f0 = alignment.reference, pooled_f0([alignment.reference])
        inputs = DecoderInput(speaker["text"].float(), speaker["f0"], speaker["energy"], None)
        example, voice = warp(network, inputs, alignment), voice_map.blend(network, f0)
        decoded = network.decode(example.inputs, voice.adain)
        comparison = Comparison(example, decoded, voice_map.sketch(decoded).power)
        telephone = float(torch.rand(1, generator=rng)) < 0.2
        spoiled = SpeechAnalysis(degrade(speech.samples, rng, telephone=telephone))
        spoiled.f0, spoiled.bandwidth = speech.f0, TELEPHONE if telephone else speech.bandwidth
        other = replace(example, reference=spoiled)
        evidence = comparison.evidence(f0), replace(comparison, example=other).evidence(f0)
        return cls(network, features, comparison, AdaptableNorms(network, voice.adain), *evidence)


def _at_speed(speaker: Tensors, speed: float) -> Alignment:
    clip = Clip(speaker["samples"].numpy(), round(SAMPLE_RATE * speed))
    speech = SpeechAnalysis(torch.from_numpy(clip.resampled(SAMPLE_RATE).samples))
    frames = len(speech.power)
    originals = ((torch.arange(frames) + 0.5) * speed).long()
    speech.f0 = speed * speaker["real_f0"][originals.clamp(max=len(speaker["real_f0"]) - 1)]
    if speech.bandwidth != TELEPHONE:
        speech.bandwidth = WIDE[0], round(WIDE[1] * min(speed, 1))
    # Each pair is taken twice, so that slower speech has no frame left out.
    ours, theirs, trusted = speaker["path"].repeat_interleave(2, 1)
    theirs = (theirs + torch.tensor([0.25, 0.75]).repeat(len(theirs) // 2)).sort().values / speed
    return Alignment(speech, ours, theirs.long().clamp(max=frames - 1), trusted.bool())

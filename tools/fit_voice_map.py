"""Fit the map from a recording to a Kokoro voice.

    python -m tools.fit_voice_map SPEECH WORK

SPEECH has one clip of about 10 s for each of many speakers. Linear discriminant analysis finds the
axes along which they differ more than one speaker does through different rooms and microphones.
Each axis gets a direction in the space of Kokoro's norms, and the directions are learned together
by refinement's own gradient, a speaker at a time. Every step is seeded. Whisper's transcripts are
kept in WORK.
"""

import argparse
import math
from dataclasses import astuple
from pathlib import Path

import torch
from rich.progress import track
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sonorant.audio.decode import decode
from sonorant.engines.catalogue import load_recogniser
from sonorant.engines.interface import Reference, Result, Transcribe
from sonorant.engines.kokoro.analysis import Bandwidth, SpeechAnalysis, decibels
from sonorant.engines.kokoro.arithmetic import tune_for_gradients
from sonorant.engines.kokoro.matching.adaptation import gradient
from sonorant.engines.kokoro.matching.loss import ExcerptLoss
from sonorant.engines.kokoro.matching.matcher import AnalysedReference, VoiceMatcher, analyse
from sonorant.engines.kokoro.matching.reading import warp
from sonorant.engines.kokoro.matching.voice_map import (
    ANCHORS_HZ,
    CHANNELS,
    SHIPPED,
    SOUND_CLASSES,
    VoiceMap,
    pooled_f0,
    speaker_features,
    standardised,
)
from sonorant.engines.kokoro.matching.wav2vec2 import load_wav2vec2
from sonorant.engines.kokoro.network.model import RenderStream
from sonorant.engines.kokoro.pipeline import Pipeline
from sonorant.engines.kokoro.prosody import F0Stats
from sonorant.engines.kokoro.streaming import CALIBRATION_SENTENCE, calibrate
from sonorant.engines.kokoro.voices import Style, built_in_styles
from sonorant.engines.stepping import run_to_end
from tests.support.degrade import degrade
from tests.support.driving import run
from tests.support.kokoro import SENTENCES, load_pipeline, segment

Tensors = dict[str, Tensor]

MEN, WOMEN = ("heron", "osprey", "finch"), ("wren", "linnet", "robin")
ANCHOR_WOMEN_SHARES = (0.0, 0.15, 0.85, 1.0)
AXES = 24
SHRINKAGE = 0.3
"""Added to the diagonal of the within-speaker covariance, and so to every ridge here."""
SKETCH_VOICES = 20
ANCHOR_RATE, AXIS_RATE, WEIGHT_DECAY = 0.004, 0.0015, 0.3


def read_speakers(speech: Path, work: Path) -> list[AnalysedReference]:
    whisper, references = load_recogniser("openai/whisper-base", "cpu"), []
    paths = [path for path in sorted(speech.iterdir()) if path.suffix in (".flac", ".wav")]
    for path in track(paths, "Transcribing"):
        clip, text = decode(path.read_bytes(), max_seconds=600), work / f"{path.stem}.lab"
        if not text.exists():
            events = run(whisper, Transcribe(clip, "en"))
            text.write_text(next(e.value.text for e in events if isinstance(e, Result)), "utf-8")
        references.append(Reference(clip, (segment(text.read_text("utf-8")),)))
    return run_to_end(analyse(references))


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


def sound_classes(real: list[SpeechAnalysis], bandwidth: Bandwidth) -> Tensor:
    """Spherical k-means."""
    features = torch.cat([clip.phonetic_features(bandwidth) for clip in real])
    centres = features[torch.linspace(0, len(features) - 1, SOUND_CLASSES).long()]
    for _ in range(30):
        members = one_hot((features @ centres.T).argmax(1), SOUND_CLASSES).float()
        centres = normalize(members.T @ features, dim=1)
    return centres


def speaker_axes(real: list[SpeechAnalysis]) -> Tensors:
    """For each channel, the projection from a speaker's features onto the same axes."""
    rng, fitted = torch.Generator().manual_seed(0), {}

    def described(channel: str, versions: list[list[Tensor]]) -> Tensor:
        """[speakers, versions, features] of standard scores"""
        bandwidth = CHANNELS[channel]
        sounds = sound_classes(real, bandwidth)
        rows = [
            [speaker_features([SpeechAnalysis(samples)], bandwidth, sounds) for samples in own]
            for own in track(versions, f"Describing {channel} speech")
        ]
        features = torch.stack([torch.stack(own) for own in rows])
        mean, spread = features.mean((0, 1)), features.std((0, 1))
        fitted.update({f"{channel}.sounds": sounds, f"{channel}.mean": mean})
        fitted[f"{channel}.spread"] = spread
        return (features - mean) / spread

    halves = [list(clip.samples.chunk(2)) for clip in real]
    wide = described(
        "wide", [own + [degrade(half, rng, telephone=False) for half in own] for own in halves]
    )
    means = wide.mean(1)
    deviations = (wide - means[:, None]).flatten(0, 1)
    within = deviations.T.cov() + SHRINKAGE * torch.eye(wide.shape[2])
    whiten = torch.linalg.cholesky(within).inverse().T
    weights = whiten @ torch.linalg.eigh((means @ whiten).T.cov()).eigenvectors[:, -AXES:]
    fitted["wide.weights"] = weights / (means @ weights).std(0)
    calls = [[degrade(clip.samples, rng, telephone=True)] for clip in real]
    fitted["telephone.weights"] = ridge(
        described("telephone", calls)[:, 0], means @ fitted["wide.weights"], SHRINKAGE
    )
    return fitted


def ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    gram = inputs.T @ inputs / len(inputs) + penalty * torch.eye(inputs.shape[1])
    return torch.linalg.solve(gram, inputs.T @ targets / len(inputs))


def sketch(pipeline: Pipeline, voice_map: VoiceMap, real: list[SpeechAnalysis]) -> Tensor:
    """A regression from the decoder's features to the rendered spectrum, over several voices."""
    network, rng, features, spectra = pipeline.network, torch.Generator().manual_seed(0), [], []
    for clip, text in track(list(zip(real, SENTENCES[:SKETCH_VOICES], strict=False)), "Sketching"):
        voice = voice_map.voice(network, [clip])
        prediction = run_to_end(pipeline.predict(pipeline.chunks(segment(text))[0], voice.style))
        inputs = prediction.without_last_token().decoder_input(network, voice.f0_transform, rng)
        stream = RenderStream(network, inputs, range(len(inputs)), voice.adain)
        spectra.append(
            decibels(SpeechAnalysis(run_to_end(stream.read(len(inputs)))).relative_power + 1e-7)
        )
        features.append(standardised(stream.features))
    return ridge(torch.cat(features), torch.cat(spectra), 0.01)


def directions(
    pipeline: Pipeline, voice_map: VoiceMap, speakers: list[AnalysedReference], steps: int
) -> Tensor:
    """[anchors + axes, 2, channels], from AdamW with the mean of its later iterates."""
    network, features = pipeline.network, load_wav2vec2()
    run_to_end(tune_for_gradients(features, network))
    matcher, cases = VoiceMatcher(pipeline, [], voice_map), []
    for speaker in track(speakers, "Aligning"):
        clips = [speaker.speech]
        voice = voice_map.voice(network, clips)
        for reading, pairs in run_to_end(matcher.align(voice, [speaker], math.inf)):
            loss = ExcerptLoss(network, features, warp(network, reading.inputs, pairs))
            _, norms, _ = voice_map.blend(network, pooled_f0(clips))
            cases.append((voice_map.coordinates(clips), norms, loss))
    print(f"{len(cases)} of {len(speakers)} speakers were aligned")
    learned = voice_map.tensors["directions"].clone()
    parts, mean = learned.tensor_split([len(ANCHORS_HZ)]), learned.clone()
    groups = [{"params": [parts[0]], "lr": ANCHOR_RATE, "weight_decay": 0}, {"params": [parts[1]]}]
    optimiser = torch.optim.AdamW(groups, AXIS_RATE, (0.9, 0.995), weight_decay=WEIGHT_DECAY)
    rng, epochs = torch.Generator().manual_seed(0), math.ceil(steps / len(cases))
    order = torch.cat([torch.randperm(len(cases), generator=rng) for _ in range(epochs)])
    for step, index in enumerate(track(order[:steps].tolist(), "Adapting")):
        coordinates, norms, loss = cases[index]
        start = int(torch.multinomial(loss.speech_shares**3, 1, generator=rng))
        offsets = torch.tensordot(coordinates, learned, 1)
        slope = run_to_end(gradient(norms, offsets, (loss, start), rng))
        slopes = coordinates[:, None, None] * slope / slope.norm()
        parts[0].grad, parts[1].grad = slopes.tensor_split([len(ANCHORS_HZ)])
        optimiser.step()
        mean.lerp_(learned, 1 / max(step + 1 - steps * 2 // 3, 1))
    return mean


def fit(speech: Path, work: Path, steps: int) -> Tensors:
    pipeline, speakers = load_pipeline(), read_speakers(speech, work)
    real = [speaker.speech for speaker in speakers]
    fitted = anchors(pipeline) | speaker_axes(real)
    fitted["directions"] = torch.zeros(len(ANCHORS_HZ) + AXES, *fitted["anchors.norms"].shape[1:])
    fitted["sketch"] = sketch(pipeline, VoiceMap(fitted), real)
    fitted["directions"] = directions(pipeline, VoiceMap(fitted), speakers, steps).half().float()
    fitted["sketch"] = sketch(pipeline, VoiceMap(fitted), real)
    fitted["directions"] = fitted["directions"].half()
    return {name: tensor.contiguous() for name, tensor in fitted.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("speech", type=Path, help="a folder of real clips, FLAC or WAV")
    parser.add_argument("work", type=Path, help="a folder for the transcripts")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--output", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    save_file(fit(arguments.speech, arguments.work, arguments.steps), arguments.output)


if __name__ == "__main__":
    main()

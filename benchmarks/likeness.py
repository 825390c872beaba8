"""How much a clone sounds like another recording of its speaker, and how natural and clear it is.

    python -m benchmarks.likeness SPEAKERS [CASE ...]

SPEAKERS has a folder for each speaker, with `reference.flac` and `other-chapter.flac`. It may also
be a copy of speechocean762, of which the 20 adults that the voice map never saw are used.

A case is `built_in`, `instant` or `refined`. The last two may name a change to the reference, as in
`refined:room`. Likeness is a share of the way from a stranger's recording (0%) to the speaker's own
unchanged reference (100%), by each of two verifiers.
"""

import argparse
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.server import ROOT, RunningServer, running_server
from benchmarks.sides import checkout
from benchmarks.speakers import Speaker, read_pairs, wav
from benchmarks.texts import ENGLISH
from sonorant.audio.clip import Clip
from sonorant.engines.kokoro.analysis import SpeechAnalysis
from tests.audio import signals
from tests.support.judges import NaturalnessJudge, SecondSpeakerJudge, SpeakerJudge, WordJudge

SENTENCES = Path(__file__).with_name("sentences")


def noise(clip: Clip, decibels: float = 15) -> Clip:
    """Pink, that far below the speech."""
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(len(clip.samples)))
    spectrum = white / np.sqrt(np.arange(len(white)) + 50 * clip.seconds)
    pink = np.fft.irfft(spectrum, len(clip.samples))
    pink *= clip.samples.std() / pink.std() * 10 ** (-decibels / 20)
    return replace(clip, samples=clip.samples + pink.astype(np.float32))


def echo(clip: Clip, decibels: float = 0) -> Clip:
    """It decays by 60 dB in 0.6 s, and is that far below the direct sound."""
    decay = 10 ** np.linspace(0, -3, int(0.6 * clip.sample_rate))
    response = np.random.default_rng(0).standard_normal(len(decay)) * decay
    response *= 10 ** (-decibels / 20) / np.linalg.norm(response)
    response[0] = 1
    response /= np.linalg.norm(response)
    size = len(clip.samples) + len(response)
    spectrum = np.fft.rfft(clip.samples, size) * np.fft.rfft(response, size)
    return replace(clip, samples=np.fft.irfft(spectrum, size).astype(np.float32))


def room(clip: Clip) -> Clip:
    """A little of both, as from an ordinary microphone at home."""
    return noise(echo(clip, 14), 27)


def telephone(clip: Clip) -> Clip:
    samples = clip.resampled(8000).samples
    hertz = np.fft.rfftfreq(len(samples), 1 / 8000)
    return Clip(np.fft.irfft(np.fft.rfft(samples) * ((hertz > 300) & (hertz < 3400))), 8000)


def music(clip: Clip) -> Clip:
    tune = np.resize(signals.melody(clip.sample_rate), 12 * clip.sample_rate)
    return replace(clip, samples=np.concatenate([tune, clip.samples]))


def ringing(clip: Clip) -> Clip:
    tones = signals.ringing(20, clip.sample_rate)
    return replace(clip, samples=np.concatenate([tones, clip.samples]))


CHANGES = {way.__name__: way for way in (noise, echo, room, telephone, music, ringing)}


@dataclass(frozen=True)
class Scale:
    """A verifier, with what it makes of the real recordings."""

    judge: SpeakerJudge | SecondSpeakerJudge
    others: np.ndarray  # [speakers, embedding]
    real: np.ndarray  # [reference, other recording] of cosines

    @classmethod
    def of(cls, judge, speakers: list[Speaker], others: list[Clip]) -> "Scale":
        embedded = np.stack([*map(judge.embed, others)])
        return cls(judge, embedded, np.stack([judge.embed(x.clip) for x in speakers]) @ embedded.T)

    def describe(self, outputs: dict[int, list[Clip]]) -> str:
        """`outputs` has the clips of some speakers, by their index."""
        cosines = [self.others[i] @ self.judge.embed(x) for i, own in outputs.items() for x in own]
        own = self.real.diagonal()[list(outputs)].mean()
        stranger = self.real[~np.eye(len(self.real), dtype=bool)].mean()
        share = (np.mean(cosines) - stranger) / (own - stranger)
        return f"{share:.1%} ({np.mean(cosines):.3f}, from {stranger:.3f} to {own:.3f})"


def semitones(clip: Clip) -> float:
    f0 = SpeechAnalysis.of(clip, 30).f0
    return 12 * float(f0[f0 > 0].median().log2())


def report_pitch(server: RunningServer, speakers: list[Speaker]) -> None:
    for path in sorted(SENTENCES.glob("*.txt")):
        text = " ".join(path.read_text("utf-8").splitlines()[:2])
        say = partial(server.clip, text, language=path.stem, refine=False)
        errors = [semitones(say(references=[x.reference])) - semitones(x.clip) for x in speakers]
        print(f"{path.stem}: {np.mean(errors):+.1f} semitones, at most {np.abs(errors).max():.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("speakers", type=Path)
    parser.add_argument(
        "cases", nargs="*", default=["built_in", "instant", "refined"], help=", ".join(CHANGES)
    )
    parser.add_argument("--sentences", type=int, default=3, help="for each speaker")
    parser.add_argument("--every", type=int, default=1, help="speak as only every Nth speaker")
    parser.add_argument("--no-wer", action="store_true", help="leave out the slowest judge")
    parser.add_argument("--pitch", action="store_true", help="also the pitch in each language")
    parser.add_argument("--checkout", type=checkout, default=ROOT, help="another one to measure")
    arguments = parser.parse_args()
    naturalness, pool = NaturalnessJudge(), ENGLISH * 2
    variables = {"SONORANT_REFINEMENT_CACHE_BYTES": "0"}
    with running_server(checkout=arguments.checkout, variables=variables) as server:
        speakers, others = read_pairs(arguments.speakers, server.client)
        scales = [Scale.of(x, speakers, others) for x in (SpeakerJudge(), SecondSpeakerJudge())]
        chosen, count = range(0, len(speakers), arguments.every), arguments.sentences
        scripts = {index: pool[index * count :][:count] for index in chosen}
        for case in arguments.cases:
            started, (kind, _, way) = time.perf_counter(), case.partition(":")
            outputs, given = {}, []
            for index, script in scripts.items():
                given.append(CHANGES[way](speakers[index].clip) if way else speakers[index].clip)
                reference = replace(speakers[index], audio=wav(given[-1])).reference
                voice = {"references": [reference], "refine": kind == "refined"}
                say = server.clip if kind == "built_in" else partial(server.clip, **voice)
                outputs[index] = [*map(say, script)]
            seconds = (time.perf_counter() - started) / len(chosen)
            scores = np.array([[*map(naturalness.score, own)] for own in outputs.values()]).mean(1)
            print(f"{case}: {len(chosen)} speakers, {seconds:.0f} s each")
            print("  likeness", " and ".join(scale.describe(outputs) for scale in scales))
            worst = f"{scores.min():.2f} ({speakers[chosen[scores.argmin()]].name})"
            print(f"  Distill-MOS {scores.mean():.2f}, worst {worst}", end="; ")
            print(f"the references {np.mean([*map(naturalness.score, given)]):.2f}", flush=True)
            if not arguments.no_wer:
                whole = [np.concatenate([x.samples for x in own]) for own in outputs.values()]
                clips = [Clip(samples, outputs[0][0].sample_rate) for samples in whole]
                texts = [" ".join(script) for script in scripts.values()]
                print(f"  WER {WordJudge().error_rate(clips, texts):.2f}%", flush=True)
        if arguments.pitch:
            report_pitch(server, [speakers[index] for index in chosen])


if __name__ == "__main__":
    main()

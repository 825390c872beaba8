"""How much a voice sounds like its reference, and what that costs in naturalness and in words.

    python -m benchmarks.likeness CLIPS [CASE ...]     (a folder of clips with .lab transcripts)

A case is `built_in`, `instant` or `refined`. The last two may name a change to the reference, as in
`refined:noise`. Every output is judged against the whole, clean clip. Half of the speakers should
be women: those with the higher pitch are counted as such.
"""

import argparse
import io
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.server import RunningServer, running_server
from benchmarks.speakers import Speaker, read_speakers
from benchmarks.texts import HUNDRED_CHARACTERS
from sonorant.audio.clip import Clip
from sonorant.engines.kokoro.analysis import SpeechAnalysis
from tests.support.judges import NaturalnessJudge, SpeakerJudge, WordJudge


def noise(clip: Clip) -> Clip:
    """Pink, 15 dB below the speech."""
    white = np.fft.rfft(np.random.default_rng(0).standard_normal(len(clip.samples)))
    pink = np.fft.irfft(
        white / np.sqrt(np.arange(len(white)) + 50 * clip.seconds), len(clip.samples)
    )
    return replace(clip, samples=clip.samples + pink / pink.std() * clip.samples.std() / 10**0.75)


def reverb(clip: Clip) -> Clip:
    """Decays by 60 dB in 0.6 s, and is as loud as the direct sound."""
    decay = 10 ** np.linspace(0, -3, int(0.6 * clip.sample_rate))
    response = np.random.default_rng(0).standard_normal(len(decay)) * decay
    response /= np.linalg.norm(response)
    response[0] = 1
    size = len(clip.samples) + len(response)
    spectrum = np.fft.rfft(clip.samples, size) * np.fft.rfft(response / 2**0.5, size)
    return replace(clip, samples=np.fft.irfft(spectrum, size))


def telephone(clip: Clip) -> Clip:
    samples = clip.resampled(8000).samples
    hertz = np.fft.rfftfreq(len(samples), 1 / 8000)
    return Clip(np.fft.irfft(np.fft.rfft(samples) * ((hertz > 300) & (hertz < 3400))), 8000)


def first_half(clip: Clip) -> Clip:
    """The transcript stays whole, so it says more than the recording does."""
    return replace(clip, samples=clip.samples[: len(clip.samples) // 2])


def second_half(clip: Clip) -> Clip:
    return replace(clip, samples=clip.samples[len(clip.samples) // 2 :])


SPOILERS = {way.__name__: way for way in (noise, reverb, telephone, first_half)}


def spoiled(speaker: Speaker, way: str) -> Speaker:
    if way == "wrong_transcript":
        return replace(speaker, text=" ".join(HUNDRED_CHARACTERS[-2:]))
    clip, file = SPOILERS[way](speaker.clip), io.BytesIO()
    soundfile.write(file, clip.samples, clip.sample_rate, "FLOAT", format="WAV")
    return replace(speaker, audio=file.getvalue())


def speak(server: RunningServer, case: str, speaker: Speaker, script: list[str]) -> list[Clip]:
    kind, _, way = case.partition(":")
    if kind == "built_in":
        return [server.clip(text) for text in script]
    reference = (spoiled(speaker, way) if way else speaker).reference
    return [server.clip(text, references=[reference], refine=kind == "refined") for text in script]


@dataclass(frozen=True)
class Panel:
    """The judges, and what they make of the real recordings."""

    speaker_judge: SpeakerJudge
    naturalness: NaturalnessJudge
    references: np.ndarray  # [speakers, embedding]
    women: np.ndarray  # [speakers] of bool

    @classmethod
    def of(cls, speakers: list[Speaker]) -> "Panel":
        judge, clips = SpeakerJudge(), [speaker.clip for speaker in speakers]
        f0 = [SpeechAnalysis.of(clip, 30).f0 for clip in clips]
        pitch = np.array([float(each[each > 0].median()) for each in f0])
        women = pitch > np.median(pitch)
        return cls(judge, NaturalnessJudge(), np.stack([*map(judge.embed, clips)]), women)

    def report_real_speech(self, speakers: list[Speaker]) -> None:
        embed, clips = self.speaker_judge.embed, [speaker.clip for speaker in speakers]
        same = np.mean([embed(first_half(clip)) @ embed(second_half(clip)) for clip in clips])
        strangers = (self.references @ self.references.T)[np.triu_indices(len(clips), 1)].mean()
        scores = [self.naturalness.score(clip) for clip in clips]
        print("women:", *(speakers[index].name for index in np.flatnonzero(self.women)))
        print(
            f"real speech: similarity {same:.3f} between a clip's halves and"
            f" {strangers:.3f} between strangers;"
            f" Distill-MOS {np.mean(scores):.2f}, worst {min(scores):.2f}"
        )

    def report(self, case: str, outputs: dict[int, list[Clip]]) -> None:
        """`outputs` has the clips of some speakers, by their index."""
        who, embed = np.array(list(outputs)), self.speaker_judge.embed
        # [speaker, sentence, reference]
        cosines = np.array([[self.references @ embed(x) for x in own] for own in outputs.values()])
        similarity = cosines[np.arange(len(who)), :, who].mean(1)
        identified = (cosines.argmax(2) == who[:, None]).mean(1)
        scores = np.array([[*map(self.naturalness.score, own)] for own in outputs.values()]).mean(1)
        print(f"{case:24} each speaker's similarity: {similarity.round(2)}")
        print(f"{case:24} each speaker's Distill-MOS: {scores.round(1)}")
        women = self.women[who]
        for name, group in (("all", women | ~women), ("women", women), ("men", ~women)):
            if group.any():
                print(
                    f"{case:24} {name:6} similarity {similarity[group].mean():.3f}"
                    f"  identified {identified[group].sum():.1f} of {group.sum()}"
                    f"  Distill-MOS {scores[group].mean():.2f}, worst {scores[group].min():.2f}",
                    flush=True,
                )


def word_error_rate(outputs: list[list[Clip]], scripts: list[list[str]]) -> float:
    joined = [replace(own[0], samples=np.concatenate([x.samples for x in own])) for own in outputs]
    return WordJudge().error_rate(joined, [" ".join(script) for script in scripts])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    ways = ", ".join([*SPOILERS, "wrong_transcript"])
    parser.add_argument("clips", type=Path)
    parser.add_argument(
        "cases", nargs="*", default=["built_in", "instant", "refined"], help=f"changes: {ways}"
    )
    parser.add_argument("--sentences", type=int, default=3, help="for each speaker; at most 4")
    parser.add_argument("--every", type=int, default=1, help="speak as only every Nth speaker")
    parser.add_argument("--no-wer", action="store_true", help="leave out the slowest judge")
    arguments = parser.parse_args()
    speakers = read_speakers(arguments.clips)
    chosen = range(0, len(speakers), arguments.every)
    pool = HUNDRED_CHARACTERS[:-2] * len(speakers)
    scripts = {index: pool[index : index + arguments.sentences] for index in chosen}
    panel = Panel.of(speakers)
    panel.report_real_speech(speakers)
    with running_server(variables={"SONORANT_REFINEMENT_CACHE_BYTES": "0"}) as server:
        for case in arguments.cases:
            started = time.perf_counter()
            outputs = {i: speak(server, case, speakers[i], scripts[i]) for i in chosen}
            print(f"{case:24} took {(time.perf_counter() - started) / len(chosen):.0f} s a speaker")
            panel.report(case, outputs)
            if not arguments.no_wer:
                rate = word_error_rate(list(outputs.values()), list(scripts.values()))
                print(f"{case:24} WER {rate:.2f}%", flush=True)


if __name__ == "__main__":
    main()

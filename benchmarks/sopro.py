"""Sopro at its real size, on random weights: ours through HTTP, beside its package in process.

python -m benchmarks.sopro [--runs N] [--sides SIDE ...] [FLAGS OF sonorant serve]
"""

import io
import time
from functools import partial
from statistics import median

import numpy as np
import soundfile
import torch

from benchmarks.server import AUDIBLE, Heard, RunningServer
from benchmarks.sides import in_turn, parser_with_sides, running_sides
from benchmarks.texts import HUNDRED_CHARACTERS
from sonorant.engines.hub import cache_folder
from sonorant.engines.reference_voices import read_reference
from sonorant_client.schema import ServeReferenceAudio
from tests.support.sopro.small_checkpoint import save_small_checkpoint, sopro

RATE = 24_000
TURN_TOKENS = 140
"""Six seconds."""
REFERENCE_SECONDS = 10
TEXT = HUNDRED_CHARACTERS[0]


def reference_samples() -> np.ndarray:
    speech = read_reference("wren").clip.resampled(RATE).samples
    return np.tile(speech, 2)[: REFERENCE_SECONDS * RATE]


def hear_package(tts: sopro.SoproTTS, reference: sopro.Reference, seed: int) -> Heard:
    """As `listen`, of the package's own generator."""
    torch.manual_seed(seed)
    started, arrivals = time.perf_counter(), []
    for chunk in tts.stream(TEXT, ref=reference, lang="en"):
        arrivals.append((time.perf_counter() - started, chunk))
    times = np.array([moment for moment, _ in arrivals])
    seconds = np.cumsum([len(chunk) / RATE for _, chunk in arrivals])
    first_audio = next(at for at, chunk in arrivals if 32768 * chunk.abs().max() > AUDIBLE)
    starved = (times[1:] - times[0] - seconds[:-1]).max(initial=0)
    return Heard(first_audio, times[-1] / seconds[-1], starved, seconds[-1])


def hear_server(server: RunningServer, reference: ServeReferenceAudio, seed: int) -> Heard:
    return server.hear(TEXT, references=[reference], seed=seed, language="en")


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("--runs", type=int, default=7)
    options, flags = parser.parse_known_args()
    folder = cache_folder() / "sopro-random-weights"
    if not (folder / "tokenizer.model").exists():
        folder.mkdir(parents=True, exist_ok=True)
        save_small_checkpoint(folder, TURN_TOKENS, sizes={})
    samples, wav = reference_samples(), io.BytesIO()
    soundfile.write(wav, samples, RATE, "FLOAT", format="WAV")
    upload = ServeReferenceAudio(audio=wav.getvalue(), text="")
    tts = sopro.SoproTTS.from_pretrained(folder)
    torch.manual_seed(0)  # As the engine prepares a voice, so that both make the same audio.
    prepared = tts.prepare_reference(ref_audio=torch.from_numpy(samples), stream=True)
    flags = ["--model", str(folder), "--device", "cpu", *flags]
    with running_sides(options.sides or ["default"], options.baseline, flags) as servers:
        sides = {name: partial(hear_server, server, upload) for name, server in servers.items()}
        sides["package"] = partial(hear_package, tts, prepared)
        results = in_turn(sides, range(1 + options.runs))
    peer = results["package"][1:]
    for name, (new_voice, *heard) in results.items():
        figures = []
        for figure in ("first_audio", "rtf"):
            ours, theirs = ([getattr(each, figure) for each in side] for side in (heard, peer))
            ratio = median(np.divide(ours, theirs))
            figures.append(f"{figure} {median(ours):.3f} ({ratio:.2f}x the package's)")
        figures.append(f"starved {median(each.starved for each in heard):.2f} s")
        if name != "package":
            figures.append(f"first audio in a new voice {new_voice.first_audio:.2f} s")
        print(f"{name}: {', '.join(figures)}")


if __name__ == "__main__":
    main()

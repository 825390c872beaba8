"""ONNX Runtime on the published files, given our phonemes and our default voice."""

import time

import numpy as np
import onnxruntime

from sonorant.audio.clip import Clip
from sonorant.engines.catalogue import find_model
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.checkpoint import load_vocabulary
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.engines.kokoro.network.generator import SAMPLE_RATE
from sonorant.engines.kokoro.pipeline import PhonemeChunk
from sonorant.engines.kokoro.voices import built_in_styles
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter

KOKORO = find_model("kokoro")


def segments(text: str) -> list[Segment]:
    segmenter = Segmenter(KOKORO.segment_sizes, KOKORO.languages)
    segmenter.feed(text)
    segmenter.flush()
    return list(iter(segmenter.next_segment, None))


class Peer:
    """Called in this process with its default settings, so it pays for no HTTP or resampling."""

    def __init__(self, file: str, threads: int = 0) -> None:
        """`threads` is for each call. The default leaves the choice to ONNX Runtime."""
        options = LoadOptions(KOKORO.source, KOKORO.revision)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(fetch_file(options, f"onnx/{file}"), settings)
        self._vocabulary = load_vocabulary(options)
        self._phonemiser = Phonemiser()
        _, self._style = next(iter(built_in_styles().values()))
        self.timed("Warming up.")

    def timed(self, text: str) -> tuple[Clip, float]:
        """The whole text in one run of the model, and the seconds that the model took."""
        phonemes = " ".join("".join(self._phonemiser.phonemise(one)) for one in segments(text))
        style = np.concatenate([self._style.timbre, self._style.prosody_for(len(phonemes))])
        inputs = {
            "input_ids": np.array([PhonemeChunk(phonemes).ids(self._vocabulary)]),
            "style": style[None],
            "speed": np.ones(1, np.float32),
        }
        started = time.perf_counter()
        samples = self._session.run(None, inputs)[0].ravel()
        return Clip(samples, SAMPLE_RATE), time.perf_counter() - started

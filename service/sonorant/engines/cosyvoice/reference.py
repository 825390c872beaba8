"""From reference audio to a voice: its speech tokens, mel frames and speaker embedding.

The tokens and the embedding come from the publisher's two ONNX graphs. Each of the three
spectrograms here is (frames, bands), as its model was trained on.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.cosyvoice.flow.cfm import CHUNK_TOKENS, SPEAKER_WIDTH
from sonorant.engines.cosyvoice.flow.encoder import CODES, FRAMES_PER_TOKEN, LOOK_AHEAD, MELS
from sonorant.engines.cosyvoice.prompt import PromptPrefix
from sonorant.engines.interface import Reference, VoiceData
from sonorant.engines.lm.engine import MAX_SECONDS, check_min_length, join_references
from sonorant.engines.lm.tokenizer import Tokenizer
from sonorant.engines.nn.mel import kaldi_filters, log_mel, power_spectrum, slaney_filters
from sonorant.engines.stepping import Steps
from sonorant.errors import ModelError, TooLarge
from sonorant.text.characters import join_words

MAX_TRANSCRIPT_TOKENS = 750
"""One text token for each speech token of the longest reference."""
MIN_FLOW_CHUNKS, MAX_FLOW_CHUNKS = 3, 10

GRAPH_POLL_SECONDS = 0.05
TOKENIZER_INPUTS = [("tensor(float)", 3), ("tensor(int32)", 1)]
SPEAKER_INPUTS = [("tensor(float)", 3)]

TOKENIZER_RATE = 16_000
"""The sample rate of the speech tokenizer and of the speaker model."""
FLOW_RATE = 24_000
"""The sample rate of the flow and of the vocoder."""
MAX_HERTZ = 8000


@dataclass(frozen=True, eq=False)
class ReferenceFeatures:
    """A prepared voice: what the language model and the flow are prompted with."""

    tokens: list[int]
    """Speech tokens."""
    mel: Tensor  # [FRAMES_PER_TOKEN * len(tokens), MELS]
    speaker: Tensor  # [SPEAKER_WIDTH]
    transcript: list[int]
    """Text tokens."""
    languages: list[str]
    """Those of the transcript, without regions. There are none if no words are known."""

    @classmethod
    def blank(cls) -> Self:
        return cls([], torch.zeros(0, MELS), torch.zeros(SPEAKER_WIDTH), [], [])

    @classmethod
    def from_data(cls, data: VoiceData) -> Self:
        tokens, transcript, languages = (
            data[name].astype(int).tolist() for name in ("tokens", "transcript", "languages")
        )
        mel, speaker = torch.tensor(data["mel"]), torch.tensor(data["speaker"])
        return cls(tokens, mel, speaker, transcript, bytes(languages).decode().split())

    def to_data(self) -> VoiceData:
        return {
            "tokens": np.array(self.tokens, np.float32),
            "mel": self.mel.numpy(),
            "speaker": self.speaker.numpy(),
            "transcript": np.array(self.transcript, np.float32),
            "languages": np.array([*" ".join(self.languages).encode()], np.float32),
        }

    def prefix(self, language: str) -> PromptPrefix:
        """Empty for another language, so that the reference's accent does not carry over."""
        if _without_region(language) in self.languages:
            return PromptPrefix(self.transcript, self.tokens)
        return PromptPrefix()

    def flow_prompt(self) -> tuple[list[int], Tensor, Tensor]:
        """The end of the reference: whole chunks, and the look-ahead that completes the last.

        The flow can then solve all of it ahead of time, and the first chunk of a turn is nearly
        all new speech. A reference too short to trim stays whole.
        """
        chunks = min((len(self.tokens) - LOOK_AHEAD) // CHUNK_TOKENS, MAX_FLOW_CHUNKS)
        spare = len(self.tokens) - LOOK_AHEAD - chunks * CHUNK_TOKENS
        start = spare if chunks >= MIN_FLOW_CHUNKS else 0
        return self.tokens[start:], self.mel[start * FRAMES_PER_TOKEN :], self.speaker


class ReferenceEncoder:
    """Makes `ReferenceFeatures`. Several references are joined into one clip."""

    def __init__(self, tokenizer: Tokenizer, speech_tokenizer: Path, speaker_model: Path) -> None:
        self._tokenizer = tokenizer
        self._speech_tokenizer = OnnxGraph(speech_tokenizer, "speech tokenizer", TOKENIZER_INPUTS)
        self._speaker_model = OnnxGraph(speaker_model, "speaker model", SPEAKER_INPUTS)

    def encode(self, references: Sequence[Reference]) -> Steps[ReferenceFeatures]:
        """Bad references are refused by this call, before the first step."""
        if (seconds := sum(reference.clip.seconds for reference in references)) > MAX_SECONDS:
            raise TooLarge(
                f"the reference audio lasts {seconds:.2f} s in all, and this model takes "
                f"{MAX_SECONDS} s at most: 5 to 10 s is enough"
            )
        check_min_length(references)
        # With half a transcript, the model would align the rest of the speech to the wrong words.
        known = all(any(segment.text for segment in each.transcript) for each in references)
        segments = [segment for each in references for segment in each.transcript if known]
        transcript = self._tokenizer.encode(join_words(segment.text for segment in segments))
        if len(transcript) > MAX_TRANSCRIPT_TOKENS:
            raise TooLarge(
                f"the references' text takes {len(transcript)} tokens, "
                f"and this model allows {MAX_TRANSCRIPT_TOKENS}"
            )
        languages = {_without_region(segment.language) for segment in segments}
        return self._encode(references, transcript, sorted(languages))

    def _encode(
        self, references: Sequence[Reference], transcript: list[int], languages: list[str]
    ) -> Steps[ReferenceFeatures]:
        if not references:
            return ReferenceFeatures.blank()
        samples = join_references(references, TOKENIZER_RATE)
        features = whisper_mel(samples).T[None].contiguous().numpy()  # [1, bands, frames]
        length = np.array([features.shape[2]], np.int32)
        tokens = (yield from self._speech_tokenizer.run(features, length)).long().tolist()
        speaker = (yield from self._speaker_model.run(kaldi_fbank(samples)[None].numpy())).float()
        if not tokens or min(tokens) < 0 or max(tokens) >= CODES or len(speaker) != SPEAKER_WIDTH:
            raise ModelError("the checkpoint's ONNX graphs do not give what CosyVoice2's give")
        mel = flow_mel(join_references(references, FLOW_RATE))
        count = min(len(tokens), len(mel) // FRAMES_PER_TOKEN)
        mel = mel[: count * FRAMES_PER_TOKEN]
        return ReferenceFeatures(tokens[:count], mel, speaker, transcript, languages)


class OnnxGraph:
    """An ONNX Runtime session on the CPU. Each run has a thread, which the worker polls."""

    def __init__(self, path: Path, role: str, inputs: list[tuple[str, int]]) -> None:
        """`inputs` are types and ranks. As in the publisher's code, they are matched by order."""
        self._runtime = import_runtime()
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4
        # It runs once for each voice, so it should hold neither cores nor memory in between.
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = self._runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower class.
            raise ModelError(
                f"{path} is cut short, damaged or not an ONNX graph: download it again"
            ) from error
        found = self._session.get_inputs()
        self._names = [each.name for each in found]
        if [(each.type, len(each.shape)) for each in found] != inputs:
            raise ModelError(f"{path} is not CosyVoice2's {role}: it takes other inputs")

    def run(self, *inputs: NDArray[Any]) -> Steps[Tensor]:
        """The first output, flattened.

        A graph takes up to seconds and cannot pause, so it runs on a thread while steps go by.
        """
        options, feed = self._runtime.RunOptions(), dict(zip(self._names, inputs, strict=True))
        with ThreadPoolExecutor(1, "sonorant-onnx") as thread:
            outputs = thread.submit(self._session.run, None, feed, options)
            try:
                while not wait([outputs], GRAPH_POLL_SECONDS).done:
                    yield []
            finally:
                options.terminate = True
        return torch.tensor(outputs.result()[0]).flatten()


def import_runtime() -> ModuleType:
    try:
        return import_module("onnxruntime")
    except ImportError:
        raise ModelError(
            "CosyVoice2 needs onnxruntime: run `pip install '.[cosyvoice]'` in Sonorant's folder"
        ) from None


def whisper_mel(samples: Tensor) -> Tensor:
    """For the speech tokenizer, at 16 kHz."""
    frames = _frames(samples, 400, hop=160, padding=200)[:-1] * torch.hann_window(400)
    mel = power_spectrum(frames) @ slaney_filters(TOKENIZER_RATE, 400, 128, MAX_HERTZ)
    logs = mel.clamp(min=1e-10).log10()
    return logs.clamp(min=logs.max() - 8) / 4 + 1


def kaldi_fbank(samples: Tensor) -> Tensor:
    """For the speaker model (CAM++), at 16 kHz, with its mean over time removed."""
    frames = samples.unfold(0, 400, 160)
    frames = frames - frames.mean(1, keepdim=True)
    emphasised = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    povey_window = torch.hann_window(400, periodic=False) ** 0.85
    mel = power_spectrum(emphasised * povey_window, 512) @ kaldi_filters(TOKENIZER_RATE, 512, 80)
    logs = mel.clamp(min=torch.finfo(torch.float32).eps).log()
    return logs - logs.mean(0)


def flow_mel(samples: Tensor) -> Tensor:
    """For the flow, at 24 kHz."""
    frames = _frames(samples, 1920, hop=480, padding=720) * torch.hann_window(1920)
    return log_mel(frames, slaney_filters(FLOW_RATE, 1920, 80, MAX_HERTZ), eps=1e-9)


def _frames(samples: Tensor, size: int, hop: int, padding: int) -> Tensor:
    return pad(samples[None], (padding, padding), mode="reflect")[0].unfold(0, size, hop)


def _without_region(language: str) -> str:
    return language.partition("-")[0]

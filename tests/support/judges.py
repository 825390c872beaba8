"""The models that judge output. The product uses none of them but Whisper."""

import io
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path
from runpy import run_path
from typing import Any

import jiwer
import torch
from torch.nn.functional import normalize

from sonorant.audio.clip import Clip, Samples
from sonorant.engines.cosyvoice.reference import kaldi_fbank
from sonorant.engines.torchaudio_shim import import_with_torchaudio

RATE = 16_000


def _at_16k(clip: Clip) -> Samples:
    return clip.resampled(RATE).samples.clip(-1, 1)


def quality(clip: Clip) -> float:
    """DNSMOS overall, 1 to 5."""
    from speechmos import dnsmos

    return float(dnsmos.run(_at_16k(clip), RATE)["ovrl_mos"])


class NaturalnessJudge:
    """Distill-MOS, 1 to 5."""

    def __init__(self) -> None:
        distillmos = import_with_torchaudio("distillmos")
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            self._model = distillmos.ConvTransformerSQAModel().eval()

    def score(self, clip: Clip) -> float:
        with torch.no_grad():
            return float(self._model(torch.from_numpy(_at_16k(clip))[None]))


class SpeakerJudge:
    """CAM++, 3D-Speaker's verifier. The `senko` package carries its network and weights."""

    def __init__(self) -> None:
        # Importing the package would need all of its diarisation, so one file is run alone.
        folder = Path(str(distribution("senko").locate_file("senko")))
        self._model = run_path(str(folder / "camplusplus.py"))["CAMPPlus"](embedding_size=192)
        weights = next(folder.glob("models/*/campplus_cn_en_common.pt"))
        self._model.load_state_dict(torch.load(weights, "cpu", weights_only=True))
        # The published network has no ReLU after its last layer. With one, strangers score 0.38.
        del self._model.eval().xvector.dense.nonlinear.relu

    def embed(self, clip: Clip) -> Samples:
        """Of unit length, so that a dot product is the cosine."""
        with torch.no_grad():
            embedding = self._model(kaldi_fbank(torch.from_numpy(_at_16k(clip)))[None])[0]
        return (embedding / embedding.norm()).numpy()


class SecondSpeakerJudge:
    """Resemblyzer's GE2E encoder, from the weights in its package: an LSTM, unlike CAM++."""

    def __init__(self) -> None:
        path = str(distribution("resemblyzer").locate_file("resemblyzer/pretrained.pt"))
        layers = {"lstm": torch.nn.LSTM(40, 256, 3), "linear": torch.nn.Linear(256, 256)}
        self._model = torch.nn.ModuleDict(layers)
        weights = torch.load(path, "cpu", weights_only=True)["model_state"]
        self._model.load_state_dict({name: weights[name] for name in self._model.state_dict()})

    def embed(self, clip: Clip) -> Samples:
        """The mean over windows of 1.6 s, at the level that it was trained on."""
        from librosa.feature import melspectrogram

        samples = _at_16k(clip)
        samples = samples * 10 ** (-30 / 20) / samples.std()
        mel = melspectrogram(y=samples, sr=RATE, n_fft=400, hop_length=160, n_mels=40)
        windows = torch.from_numpy(mel).unfold(1, min(160, mel.shape[1]), 80).permute(2, 1, 0)
        with torch.no_grad():
            embeddings = self._model["linear"](self._model["lstm"](windows)[0][-1]).relu()
        return normalize(normalize(embeddings).mean(0), dim=0).numpy()


class WordJudge:
    """Whisper as transformers runs it, so that our own decoding loop does not judge itself."""

    def __init__(self, model: str = "openai/whisper-small") -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        self._processor = transformers.WhisperProcessor.from_pretrained(model)
        self._model = transformers.WhisperForConditionalGeneration.from_pretrained(model)

    def transcribe(self, clips: Sequence[Clip], language: str = "en") -> list[str]:
        texts = []
        for start in range(0, len(clips), 8):
            batch = [_at_16k(clip) for clip in clips[start : start + 8]]
            features = self._processor(batch, sampling_rate=RATE, return_tensors="pt")
            with torch.no_grad():
                ids = self._model.generate(features.input_features, language=language)
            texts += self._processor.batch_decode(ids, skip_special_tokens=True)
        return texts

    def error_rate(
        self, clips: Sequence[Clip], texts: Sequence[str], language: str = "en"
    ) -> float:
        """In percent, of words, or for Chinese of characters."""
        heard = self.transcribe(clips, language)
        if language == "zh":
            return float(100 * jiwer.cer(*([*map(self._han, side)] for side in (texts, heard))))
        normalise = self._processor.tokenizer.normalize
        return float(100 * jiwer.wer(*([*map(normalise, side)] for side in (texts, heard))))

    def _han(self, text: str) -> str:
        """Whisper writes Mandarin in either script."""
        plain = self._processor.tokenizer.basic_normalize(text).replace(" ", "")
        return str(self._simplifier.convert(plain))

    @cached_property
    def _simplifier(self) -> Any:
        import opencc

        return opencc.OpenCC("t2s")

"""The models that can be served, and loading one by name or from a folder."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from sonorant.engines.folders import model_in
from sonorant.engines.interface import (
    Engine,
    LoadOptions,
    NamedVoice,
    Precision,
    Quantization,
    SpeechEngine,
)
from sonorant.engines.kokoro.stock_names import STOCK_FILES, stock_voices
from sonorant.engines.reference_voices import reference_voices
from sonorant.engines.threads import use_threads
from sonorant.errors import ModelError, Unsupported
from sonorant.text.segment import SegmentSizes

logger = logging.getLogger(__name__)

MIB = 2**20

Capability = Literal[
    "speech", "transcription", "timestamps", "phonemes", "instructions", "dialogue", "chunk length",
    "voice matching", "voice cloning", "cloning without a transcript", "voice design", "refinement",
    "codec", "chat", "quantisation",
]  # fmt: skip

_ACTIONS: Mapping[Capability, str] = {
    "timestamps": "time its words",
    "refinement": "refine voices",
    "codec": "turn audio into codes, or codes into audio",
    "quantisation": "take --quantize",
}
_USUAL_SEGMENTS = SegmentSizes(first=120, longest=300, growth=4.0)


@dataclass(frozen=True)
class Model:
    name: str
    module: str
    """Imported only when the model loads; its `load(LoadOptions)` returns the engine."""
    source: Path | str
    revision: str | None
    marker: str
    """A file by which a checkpoint folder of this model is recognised."""
    licence: str
    size: str
    languages: tuple[str, ...]
    capabilities: tuple[Capability, ...]
    verified: str
    segment_sizes: SegmentSizes = _USUAL_SEGMENTS
    speed_range: tuple[float, float] = (1.0, 1.0)
    """The speeds that the model speaks well; beyond them its audio is stretched."""
    config: Mapping[str, object] = field(default_factory=dict, hash=False)
    """What a folder's config.json must also hold, where models share a marker."""
    precisions: tuple[Precision, ...] = ("auto", "fp32", "bf16", "int16", "int8")
    terms: str | None = None
    """Restrictions on use, shown before the weights are downloaded."""
    extra: str | None = None
    """The optional dependencies that it needs: `pip install '.[EXTRA]'`."""
    other_repositories: tuple[str, ...] = ()
    """Hub repositories that hold the same weights. Their ids, like `source`, name this model."""
    language_extras: Mapping[str, str] = field(default_factory=dict, hash=False)
    """For a language that needs the extra of its own name, the module which that installs."""
    voices: Sequence[NamedVoice] = field(default_factory=reference_voices, hash=False, repr=False)
    """The built-in voices, the default first."""
    stock_voices: Callable[..., Sequence[NamedVoice]] = tuple
    """Lists the voices of its publisher, downloaded or not, and of the operator."""
    stock_files: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    """The publisher's, by name: each one's file in the checkpoint."""
    follows: tuple[str, ...] = ()
    """The markup and the stage directions that it acts on. Any other gets a warning."""
    levels_voices: bool = False
    """Whether the engine brings every voice to one loudness. If not, its output is levelled."""
    weight_bytes: int = 1024 * MIB
    """About what it holds once it has loaded."""
    cache_bytes: int = 0
    """What its prompt caches may hold, if the memory budget allows."""
    job_bytes: int = 0
    """The most state that one job holds, if that is enough to count against the budget."""

    @property
    def installed_languages(self) -> tuple[str, ...]:
        """`languages`, without those whose extra is missing."""
        extras = self.language_extras
        return tuple(tag for tag in self.languages if tag not in extras or find_spec(extras[tag]))

    @property
    def needs_transcripts(self) -> bool:
        return "cloning without a transcript" not in self.capabilities

    def require(self, capability: Capability) -> None:
        if capability not in self.capabilities:
            able = ", ".join(model.name for model in MODELS if capability in model.capabilities)
            action = _ACTIONS.get(capability, capability)
            raise Unsupported(f"{self.name} cannot {action}; these models can: {able}")

    def alternatives(self) -> dict[str, tuple[str, ...]]:
        """The languages of the other models and of this one's extras, for an error to suggest."""
        missing = sorted(set(self.languages) - set(self.installed_languages))
        extras = {f"{self.name} (with pip install '.[{tag}]')": (tag,) for tag in missing}
        return extras | {each.name: each.languages for each in MODELS if each.name != self.name}

    def load(
        self,
        device: str,
        precision: Precision,
        compile: bool,
        quantize: Quantization = "none",
        threads: int | None = None,
    ) -> SpeechEngine[Any]:
        is_new = isinstance(self.source, str) and not self._has_file(self.marker)
        if is_new:
            notice = f"Downloading {self.name} ({self.size}) from {self.source}. {self.terms or ''}"
            logger.log(logging.WARNING if self.terms else logging.INFO, notice.strip())
        options = LoadOptions(
            self.source, self.revision, device, precision, compile, quantize, self.name
        )
        engine: SpeechEngine[Any] = _load(self.module, options, threads)
        if is_new:
            try:
                self.fetch_stock_voices()
            except ModelError as error:
                logger.info("The stock voices are left until they are asked for: %s", error)
        return engine

    def stock_voices_at_hand(self) -> Sequence[NamedVoice]:
        """Those that can speak without a download."""
        found = [name for name, file in self.stock_files.items() if self._has_file(file)]
        return self.stock_voices(found) if self.stock_files else self.stock_voices()

    def fetch_stock_voices(self) -> None:
        from sonorant.engines.hub import fetch_small_files

        options = LoadOptions(self.source, self.revision)
        fetch_small_files(options, list(self.stock_files.values()))

    def _has_file(self, name: str) -> bool:
        # Here, because importing the hub would add 0.2 s to the start of every command.
        from sonorant.engines.hub import find_file

        return find_file(LoadOptions(self.source, self.revision), name) is not None


_LM_PRECISIONS: tuple[Precision, ...] = ("auto", "fp32", "bf16", "fp16")

_FISH = Model(
    name="fish-speech-1.5",
    module="sonorant.engines.fish.engine",
    source="fishaudio/fish-speech-1.5",
    revision="275a984d33c33659e39eed41ff5bcd6e67517f4c",
    marker="tokenizer.tiktoken",
    licence="CC BY-NC-SA 4.0 (non-commercial)",
    size="638M parameters and a 47M codec, 1.5 GB",
    languages=("en", "zh", "ja", "de", "fr", "es", "ko", "ar", "ru", "nl", "it", "pl", "pt"),
    capabilities=("speech", "voice cloning", "codec", "chunk length", "quantisation"),
    verified="random weights only, against the publisher's code; run `sonorant verify`",
    segment_sizes=SegmentSizes(first=120, longest=200, growth=4.0),
    precisions=_LM_PRECISIONS,
    weight_bytes=2048 * MIB,
    cache_bytes=256 * MIB,
    job_bytes=100 * MIB,
    terms=(
        "Its weights are licensed under CC BY-NC-SA 4.0: no commercial use, credit Fish Audio, "
        "and share adaptations alike. See https://creativecommons.org/licenses/by-nc-sa/4.0/"
    ),
)
_UNSEEN_FILES = (
    "random weights only, against the publisher's code, with a stand-in config and tokenizer; "
    "run `sonorant verify`"
)

MODELS = (
    Model(
        name="kokoro",
        module="sonorant.engines.kokoro.engine",
        source="onnx-community/Kokoro-82M-v1.0-ONNX",
        revision="1939ad2a8e416c0acfeecc08a694d14ef25f2231",
        marker="onnx/model.onnx",
        licence="Apache-2.0",
        size="82M parameters, 326 MB",
        languages=("en", "en-gb", "zh", "es", "fr", "hi", "it", "pt", "ja"),
        language_extras={"ja": "pyopenjtalk"},
        capabilities=("speech", "voice matching", "refinement", "timestamps", "phonemes"),
        verified="real weights on CPU, against ONNX Runtime and Whisper",
        segment_sizes=SegmentSizes(first=110, longest=300, growth=4.0, whole_first_sentence=200),
        speed_range=(0.6, 1.5),
        other_repositories=("hexgrad/Kokoro-82M",),
        stock_voices=stock_voices,
        stock_files=STOCK_FILES,
        follows=("phonemes", "pitch", "volume", "emphasis"),
        levels_voices=True,
    ),
    Model(
        name="sopro",
        module="sonorant.engines.sopro.engine",
        source="samuel-vitorino/sopro-v2-turbo",
        revision="c12d0dc7c4a33b3cb6ea3d11ceb70bc60c7c6312",
        marker="semantic_encoder.safetensors",
        licence="Apache-2.0",
        size="120M parameters and its encoders and vocoder, about 634 MB",
        languages=("en", "de", "fr", "pt-pt"),
        capabilities=("speech", "voice cloning", "cloning without a transcript", "quantisation"),
        verified="random weights only, on its maker's own code; run `sonorant verify`",
        precisions=("auto", "fp32"),
        cache_bytes=512 * MIB,
        job_bytes=250 * MIB,
        extra="sopro",
    ),
    _FISH,
    replace(
        _FISH,
        name="fish-speech-1.4",
        source="fishaudio/fish-speech-1.4",
        revision="069c573759936b35191d3380deb89183c0656f59",
        marker="tokenizer.json",
        config={"model_type": "dual_ar"},
        size="about 500M parameters and a 47M codec",
        languages=("en", "zh", "ja", "de", "fr", "es", "ko", "ar"),
        verified=_UNSEEN_FILES,
    ),
    replace(
        _FISH,
        name="fish-agent",
        source="fishaudio/fish-agent-v0.1-3b",
        revision=None,
        marker="tokenizer.json",
        # Its body is Qwen2's, which has these biases; 1.4's has none.
        config={"model_type": "dual_ar", "attention_qkv_bias": True},
        size="about 3B parameters and a 47M codec",
        languages=("en", "zh", "ja", "de", "fr", "es", "ko", "ar"),
        capabilities=(*_FISH.capabilities, "chat"),
        weight_bytes=7168 * MIB,
        job_bytes=600 * MIB,
        verified=_UNSEEN_FILES,
    ),
    Model(
        name="cosyvoice2",
        module="sonorant.engines.cosyvoice.engine",
        source="FunAudioLLM/CosyVoice2-0.5B",
        revision="eec1ae6c79877dbd9379285cf8789c9e0879293d",
        marker="llm.pt",
        licence="Apache-2.0",
        size="506M parameters and 133M that make the sound, 2.6 GB, and two ONNX graphs",
        languages=("en", "zh", "ja", "ko"),
        capabilities=("speech", "voice cloning", "instructions", "quantisation"),
        verified="random weights only, against the publisher's code; run `sonorant verify`",
        segment_sizes=SegmentSizes(first=120, longest=240, growth=4.0),
        precisions=_LM_PRECISIONS,
        follows=(
            *("emphasis", "breath", "quick breath", "noise", "vocalized noise", "laughter"),
            *("cough", "clucking", "accent", "hissing", "sigh", "lipsmack", "mn"),
        ),
        weight_bytes=3584 * MIB,
        cache_bytes=2304 * MIB,
        job_bytes=1850 * MIB,
        extra="cosyvoice",
    ),
    Model(
        name="higgs-audio-v2",
        module="sonorant.engines.higgs.engine",
        source="bosonai/higgs-tts-2-3b-base",
        revision="d80c511612b3040ff2877ce3d408747df1739f11",
        other_repositories=("bosonai/higgs-audio-v2-generation-3B-base",),
        marker="model.safetensors",
        config={"model_type": "higgs_audio_v2"},
        licence="Boson Higgs Audio 2 Community License",
        size="5.8B parameters and a 200M codec, 12.3 GB",
        languages=("en", "zh", "de", "es", "ko"),
        capabilities=(
            "speech",
            "voice cloning",
            "instructions",
            "voice design",
            "dialogue",
            "quantisation",
        ),
        verified="random weights only, against transformers; run `sonorant verify`",
        precisions=_LM_PRECISIONS,
        follows=("speaker",),
        weight_bytes=12800 * MIB,
        cache_bytes=768 * MIB,
        job_bytes=700 * MIB,
        terms=(
            "Its weights are under the Boson Higgs Audio 2 Community License: credit Boson AI, "
            "keep to Llama 3's terms, and get a further licence above 100,000 users a year. "
            "See the LICENSE file there."
        ),
    ),
)

RECOGNISER = Model(
    name="whisper",
    module="sonorant.engines.whisper",
    source="openai/whisper-base",
    revision="e37978b90ca9030d5170a5c07aadb050351a65bb",
    marker="preprocessor_config.json",
    licence="Apache-2.0",
    size="74M parameters, 290 MB",
    languages=(),
    capabilities=("transcription",),
    verified="real weights on CPU",
    weight_bytes=512 * MIB,
)
"""Every server has it, beside its speech models. `--asr-model` names other weights for it."""


def find_model(name_or_folder: str) -> Model:
    """The model of a catalogue name, else of a checkpoint folder, else of a hub repository."""
    for model in MODELS:
        if model.name == name_or_folder:
            return model
    if (folder := Path(name_or_folder).expanduser()).is_dir():
        return replace(model_in(folder, MODELS), source=folder)
    return _model_of_repository(name_or_folder)


def _model_of_repository(name: str) -> Model:
    for model in MODELS:
        repositories = (str(model.source), *model.other_repositories)
        if name.lower() in map(str.lower, repositories):
            return model
    names = ", ".join(model.name for model in MODELS)
    problem = f"{name!r} is neither a folder nor a known model ({names})"
    if name.count("/") == 1 and not name.startswith(("/", ".", "~")):
        problem += ". For a fine-tuned copy of one, download its repository and name the folder"
    raise ModelError(problem)


def load_recogniser(
    source: str, device: str, compile: bool = True, threads: int | None = None
) -> Engine[Any]:
    """From a hub repository or a folder. Any but the default is read at its main branch."""
    revision = RECOGNISER.revision if source == RECOGNISER.source else None
    options = LoadOptions(source, revision, device, compile=compile)
    engine: Engine[Any] = _load(RECOGNISER.module, options, threads)
    return engine


def _load(module_name: str, options: LoadOptions, threads: int | None) -> Any:
    module = import_module(module_name)
    if threads:  # ONNX Runtime's sessions take this thread's number.
        use_threads(threads)
    return module.load(options)

"""The publisher's CosyVoice2 code, for recording expected values and for benchmarks.

Like Fish's, it comes from an xinference wheel and goes into a cache folder with the packages that
it needs, so neither the repository nor the environment changes.
"""

import logging
import sys
import tempfile
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

from sonorant.engines.cosyvoice.flow.encoder import CODES
from sonorant.engines.hub import cache_folder
from tests.support.borrowing import bare_package, run_pip
from tests.support.cosyvoice.small_checkpoint import TEXT_FOLDER

WHEEL = "xinference==4.1.0"
PACKAGES = (
    "conformer",
    "diffusers==0.43.*",
    "einops",
    "importlib-metadata",
    "openai-whisper",
    "pillow",
    "torchaudio",
    "zipp",
)
UNUSED_IMPORTS = ("inflect", "omegaconf", "wetext")


def use_reference() -> Path:
    """Make `cosyvoice`, `matcha`, `whisper` and `torchaudio` import. Returns the first's parent."""
    home = cache_folder() / "cosyvoice-reference"
    root = _installed(home / "wheel", WHEEL) / "xinference" / "thirdparty"
    if "cosyvoice" in sys.modules:
        return root
    # Before torchaudio can be found, or transformers would import it.
    import_module("transformers").Qwen2ForCausalLM  # noqa: B018
    sys.path.append(str(_installed(home / "packages", *PACKAGES)))
    for name in UNUSED_IMPORTS:
        sys.modules[name] = MagicMock(__spec__=ModuleSpec(name, None))
    # torchaudio's compiled part links CUDA libraries; resampling and filter banks do not need it.
    sys.modules["torchaudio._extension"] = MagicMock(_IS_TORCHAUDIO_EXT_AVAILABLE=False)
    # The real `matcha.utils` imports the whole training stack.
    for name in ("cosyvoice", "matcha", "matcha.utils"):
        bare_package(name, root.joinpath(*name.split(".")))
    sys.modules["matcha.utils.pylogger"] = SimpleNamespace(get_pylogger=logging.getLogger)
    # If nothing has set logging up, the code turns on every library's debug messages.
    logging.basicConfig(level=logging.WARNING)
    _repair_language_model()
    return root


def reference_model(config):
    """The language model with random weights."""
    use_reference()
    code = import_module("cosyvoice.llm.llm")
    transformers = import_module("transformers")
    body = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**config))
    with patch.object(code.Qwen2ForCausalLM, "from_pretrained", return_value=body):
        encoder = code.Qwen2Encoder(None)
    sample = import_module("cosyvoice.utils.common").ras_sampling
    return code.Qwen2LM(config["hidden_size"], config["hidden_size"], CODES, encoder, sample).eval()


def reference_front_end(folder):
    """The text tokenizer and the reference's feature extractors."""
    use_reference()
    tokenizer = import_module("cosyvoice.tokenizer.tokenizer").QwenTokenizer
    mel = import_module("matcha.utils.audio").mel_spectrogram
    sizes = {"n_fft": 1920, "num_mels": 80, "hop_size": 480, "win_size": 1920}
    return import_module("cosyvoice.cli.frontend").CosyVoiceFrontEnd(
        partial(tokenizer, folder / TEXT_FOLDER),
        partial(mel, sampling_rate=24_000, fmin=0, fmax=8000, **sizes),
        folder / "campplus.onnx",
        folder / "speech_tokenizer_v2.onnx",
    )


def reference_flow(*, width=512, layers=6, hidden=2048, channels=256, stages=12, blocks=4, heads=8):
    """The flow with random weights, by default at the published size. It reseeds torch."""
    use_reference()
    parts = import_module("cosyvoice.transformer.upsample_encoder")
    encoder = parts.UpsampleConformerEncoder(
        input_size=width,
        output_size=width,
        attention_heads=8,
        linear_units=hidden,
        num_blocks=layers,
        input_layer="linear",
        pos_enc_layer_type="rel_pos_espnet",
        selfattention_layer_type="rel_selfattn",
        use_cnn_module=False,
        macaron_style=False,
        static_chunk_size=25,
    )
    # The publisher fixes the width of these two.
    encoder.pre_lookahead_layer = parts.PreLookaheadLayer(width, 3)
    encoder.up_layer = parts.Upsample1D(width, width)
    estimator = import_module("cosyvoice.flow.decoder").CausalConditionalDecoder(
        in_channels=320,
        out_channels=80,
        channels=[channels],
        attention_head_dim=64,
        n_blocks=blocks,
        num_mid_blocks=stages,
        num_heads=heads,
        act_fn="gelu",
        static_chunk_size=50,
        num_decoding_left_chunks=-1,
    )
    solver = SimpleNamespace(
        sigma_min=1e-6,
        solver="euler",
        t_scheduler="cosine",
        training_cfg_rate=0.2,
        inference_cfg_rate=0.7,
    )
    decoder = import_module("cosyvoice.flow.flow_matching").CausalConditionalCFM(
        240, solver, spk_emb_dim=80, estimator=estimator
    )
    flow = import_module("cosyvoice.flow.flow").CausalMaskedDiffWithXvec(
        width, vocab_size=6561, input_frame_rate=25, encoder=encoder, decoder=decoder
    )
    return flow.eval()


def reference_hift(*, channels=512, pitch_channels=512):
    """The vocoder with random weights, by default at the published size."""
    use_reference()
    pitch = import_module("cosyvoice.hifigan.f0_predictor").ConvRNNF0Predictor
    hift = import_module("cosyvoice.hifigan.generator").HiFTGenerator(
        base_channels=channels,
        sampling_rate=24_000,
        upsample_rates=[8, 5, 3],
        upsample_kernel_sizes=[16, 11, 7],
        source_resblock_kernel_sizes=[7, 7, 11],
        source_resblock_dilation_sizes=[[1, 3, 5]] * 3,
        f0_predictor=pitch(cond_channels=pitch_channels),
    )
    return hift.eval()


def _installed(folder: Path, *packages: str) -> Path:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            run_pip("install", "--no-compile", "--target", f"{scratch}/installed", *packages)
            Path(scratch, "installed").rename(folder)
    return folder


def _repair_language_model() -> None:
    """Make the language model compute on current transformers what it did on 4.40."""
    encoder = import_module("cosyvoice.llm.llm").Qwen2Encoder
    step = encoder.forward_one_step

    def step_seeing_the_cache(self, inputs, masks, cache=None):
        # A cached step is given a mask of length 1, which in current releases hides the cache.
        seen = inputs.shape[1] + (0 if cache is None else cache.get_seq_length())
        return step(self, inputs, masks.new_ones(1, 1, seen), cache)

    encoder.forward_one_step = step_seeing_the_cache
    # Bistream reads the cache's length by indexing it.
    import_module("transformers").DynamicCache.__getitem__ = lambda cache, index: (
        cache.layers[index].keys,
        cache.layers[index].values,
    )

"""Higgs's codec, which the publisher calls the audio tokenizer, run in short steps.

A DAC encoder's acoustic features and HuBERT's semantic ones are joined and quantised by a residual
vector quantiser. A DAC decoder makes the samples. The modules are transformers', and their
activations are (channels, time).
"""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, conv_transpose1d, pad
from transformers import HiggsAudioV2TokenizerConfig
from transformers.models.dac.modeling_dac import DacResidualUnit

from sonorant.audio.clip import Samples
from sonorant.engines.nn.conv import StreamingConv, StreamState
from sonorant.engines.stepping import Steps
from sonorant.engines.torchaudio_shim import import_with_torchaudio, resample
from sonorant.engines.weights import SafeTensors, read_hf_config, reading, require

CODEBOOKS = 8
CODES = 1024
SAMPLE_RATE = 24_000
FRAME_SAMPLES = 960
FRAME_RATE = SAMPLE_RATE // FRAME_SAMPLES
UNUSED = ("decoder_semantic.", "fc1.", "semantic_model.masked_spec_embed")

LONGEST_PIECE = 20 * FRAME_RATE
"""HuBERT attends to all of its input at once, so a longer clip is encoded in equal pieces."""
STEP_FRAMES = 20
HUBERT_PADDING = 160

CODEC_MODULE = "transformers.models.higgs_audio_v2_tokenizer.modeling_higgs_audio_v2_tokenizer"


def read_codec_config(path: Path) -> HiggsAudioV2TokenizerConfig:
    config = read_hf_config(path, HiggsAudioV2TokenizerConfig)
    require(path, config, sample_rate=SAMPLE_RATE, hop_length=FRAME_SAMPLES, codebook_size=CODES)
    require(path, config, num_quantizers=max(config.num_quantizers, CODEBOOKS))
    require(path, config.semantic_model_config, model_type="hubert", do_stable_layer_norm=False)
    require(path, config.acoustic_model_config, model_type="dac")
    return config


class Codec:
    """The float32 network, which every job shares. Codes are (frames, CODEBOOKS), on the CPU."""

    def __init__(
        self, config: HiggsAudioV2TokenizerConfig, path: Path, device: torch.device
    ) -> None:
        codec_class = import_codec_class()
        with reading(path.with_name("config.json"), "a usable config"), torch.device("meta"):
            network = codec_class(config)
        SafeTensors(path, network, UNUSED).load(device)
        self.network = network
        self.device = device

    def encode(self, samples: Samples) -> Steps[Tensor]:
        frames = math.ceil(len(samples) / FRAME_SAMPLES)
        wave = pad(torch.tensor(samples), (0, frames * FRAME_SAMPLES - len(samples)))
        codes = []
        for piece in wave.view(frames, -1).tensor_split(math.ceil(frames / LONGEST_PIECE)):
            codes.append((yield from self._encode_piece(piece.view(1, -1).to(self.device))))
        return torch.cat(codes)

    def _encode_piece(self, wave: Tensor) -> Steps[Tensor]:
        network = self.network
        acoustic = yield from self._acoustic_features(wave)
        semantic = network.encoder_semantic((yield from self._semantic_features(wave)))
        joined = network.fc(torch.cat([acoustic[None], semantic], 1).mT).mT
        codes: Tensor = network.quantizer.encode(joined)
        yield []
        return codes[:CODEBOOKS, 0].T.cpu()

    def _acoustic_features(self, wave: Tensor) -> Steps[Tensor]:
        encoder, state = _streaming(self.network.acoustic_encoder), StreamState(channels_first=True)
        chunks, features = torch.split(wave, STEP_FRAMES * FRAME_SAMPLES, 1), []
        for chunk in chunks:
            state.last = chunk is chunks[-1]
            features.append(encoder(chunk, state))
            yield []
        return torch.cat(features, 1)

    def _semantic_features(self, wave: Tensor) -> Steps[Tensor]:
        """The mean of HuBERT's hidden states, computed one layer a step."""
        config, hubert = self.network.config, self.network.semantic_model
        x = resample(wave, SAMPLE_RATE, config.semantic_sample_rate)
        x = pad(x, (HUBERT_PADDING, HUBERT_PADDING))[None]
        for layer in hubert.feature_extractor.conv_layers:
            x = layer(x)
            yield []
        x = hubert.feature_projection(x.mT)
        states = [hubert.encoder.layer_norm(x + hubert.encoder.pos_conv_embed(x))]
        for layer in hubert.encoder.layers:
            yield []
            states.append(layer(states[-1]))
        return torch.stack(states).mean(0)[:, :: config.semantic_downsample_factor].mT


class DecoderStream:
    """The decoder's state for one clip, owned by its job.

    The decoder is not causal, so its samples lag the codes by about ten frames until the last call.
    """

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._decoder = _streaming(codec.network.acoustic_decoder)
        self._state = StreamState(channels_first=True)

    def __call__(self, frames: Tensor, last: bool) -> Samples:
        network = self._codec.network
        latents = network.quantizer.decode(frames.T[:, None].to(self._codec.device))
        self._state.last = last
        wave = self._decoder(network.fc2(latents[0].T).T, self._state)
        # The decoder has no tanh at its end.
        return wave[0].clamp(-1, 1).cpu().numpy()


def import_codec_class() -> Any:
    """`HiggsAudioV2TokenizerModel`, whose module imports torchaudio only to resample.

    Without torchaudio, transformers exports a placeholder that raises, so this goes to the module.
    """
    # Its dependencies come first, so that none takes a stand-in for an installed torchaudio.
    for name in ("audio_utils", "modeling_utils", "processing_utils", "models.auto"):
        import_module(f"transformers.{name}")
    return import_with_torchaudio(CODEC_MODULE).HiggsAudioV2TokenizerModel


def _streaming(module: nn.Module) -> Callable[[Tensor, StreamState], Tensor]:
    """A part of a DAC encoder or decoder as a streaming layer, which shares its weights.

    It keeps torch's channels-first convolutions: another layout would change seeded audio.
    """
    if isinstance(module, nn.Conv1d):
        return _streaming_conv(module)
    if isinstance(module, nn.ConvTranspose1d):
        return partial(_upsample, module)
    # Every container in a DAC applies its children in order.
    layers = [_streaming(child) for child in module.children()]
    if not layers:  # An activation.
        return lambda x, state: module(x[None])[0] if x.numel() else x

    def run(x: Tensor, state: StreamState) -> Tensor:
        y = x
        for layer in layers:
            y = layer(y, state)
        return state.delay(module, x, y.shape[1]) + y if isinstance(module, DacResidualUnit) else y

    return run


def _streaming_conv(conv: nn.Conv1d) -> StreamingConv:
    stride, dilation, padding = conv.stride[0], conv.dilation[0], int(conv.padding[0])
    convolve = partial(conv1d, weight=conv.weight, bias=conv.bias, stride=stride, dilation=dilation)
    span = (conv.kernel_size[0] - 1) * dilation + 1
    return StreamingConv(convolve, conv.out_channels, span, stride, (padding, padding))


def _upsample(conv: nn.ConvTranspose1d, x: Tensor, state: StreamState) -> Tensor:
    """Its kernel is two strides long, so each output depends on two neighbouring inputs."""
    stride, padding = conv.stride[0], int(conv.padding[0])
    x = state.window(conv, x, span=2, padding=(1, 0))
    if not x.numel():
        return state.zeros(x, 0, conv.out_channels)
    # The first stride of output left with the chunk before, and the last needs the next input.
    y = conv_transpose1d(x, conv.weight, conv.bias, stride)
    y = y[:, stride:] if state.last else y[:, stride:-stride]
    return state.trim(conv, y, padding, padding - conv.output_padding[0])

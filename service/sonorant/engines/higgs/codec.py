"""Higgs's codec, which the publisher calls the audio tokenizer, run in short steps.

A DAC encoder's acoustic features and HuBERT's semantic ones are joined and quantised by a residual
vector quantiser. A DAC decoder makes the samples. The modules are transformers'.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import HiggsAudioV2TokenizerConfig
from transformers.models.dac.modeling_dac import DacResidualUnit
from transformers.utils.import_utils import is_torchaudio_available

from sonorant.audio.clip import Samples
from sonorant.engines.nn.conv import StreamState, conv1d, conv_transpose1d
from sonorant.engines.stepping import Steps
from sonorant.engines.torchaudio_shim import import_with_torchaudio, resample
from sonorant.engines.weights import Weights, read_hf_config, reading, require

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
    # Masking is for training. If it is on, building HuBERT draws from torch's global generator.
    vars(config.semantic_model_config).update(mask_time_prob=0.0, mask_feature_prob=0.0)
    return config


class Codec:
    """The float32 network, which every job shares. Codes are (frames, CODEBOOKS), on the CPU."""

    def __init__(
        self, config: HiggsAudioV2TokenizerConfig, path: Path, device: torch.device
    ) -> None:
        codec_class = import_codec_class()
        with reading(path.with_name("config.json"), "a usable config"), torch.device("meta"):
            network = codec_class(config)
        Weights(path, device).fill(network, UNUSED)
        self._acoustic_encoder = _streaming(network.acoustic_encoder)
        self._acoustic_decoder = _streaming(network.acoustic_decoder)
        del network.acoustic_encoder, network.acoustic_decoder  # Their weights have been copied.
        self.network = network
        self._device = device

    def encode(self, samples: Samples) -> Steps[Tensor]:
        frames = math.ceil(len(samples) / FRAME_SAMPLES)
        wave = pad(torch.tensor(samples), (0, frames * FRAME_SAMPLES - len(samples)))
        codes = []
        for piece in wave.view(frames, -1).tensor_split(math.ceil(frames / LONGEST_PIECE)):
            codes.append((yield from self._encode_piece(piece.view(1, -1).to(self._device))))
        return torch.cat(codes)

    def decode(self, frames: Tensor, state: StreamState) -> Samples:
        """The decoder is not causal, so its samples lag by about ten frames until `state.last`."""
        latents = self.network.quantizer.decode(frames.T[:, None].to(self._device))
        wave = self._acoustic_decoder(self.network.fc2(latents[0].T), state)
        # The decoder has no tanh at its end.
        return wave[:, 0].clamp(-1, 1).cpu().numpy()

    def _encode_piece(self, wave: Tensor) -> Steps[Tensor]:
        network = self.network
        acoustic = yield from self._acoustic_features(wave)
        semantic = network.encoder_semantic((yield from self._semantic_features(wave)))
        joined = network.fc(torch.cat([acoustic[None], semantic.mT], 2)).mT
        codes: Tensor = network.quantizer.encode(joined)
        yield []
        return codes[:CODEBOOKS, 0].T.cpu()

    def _acoustic_features(self, wave: Tensor) -> Steps[Tensor]:
        chunks, features = torch.split(wave.T, STEP_FRAMES * FRAME_SAMPLES), []
        state = StreamState()
        for chunk in chunks:
            state.last = chunk is chunks[-1]
            features.append(self._acoustic_encoder(chunk, state))
            yield []
        return torch.cat(features)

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


def import_codec_class() -> Any:
    """`HiggsAudioV2TokenizerModel`, whose module imports torchaudio only to resample.

    Without torchaudio, transformers exports a placeholder that raises, so this goes to the module.
    """
    is_torchaudio_available()  # It keeps its first answer, which must not be about a stand-in.
    return import_with_torchaudio(CODEC_MODULE).HiggsAudioV2TokenizerModel


def _streaming(module: nn.Module) -> Callable[[Tensor, StreamState], Tensor]:
    """A part of a DAC encoder or decoder, as a streaming layer over (time, channels)."""
    if isinstance(module, nn.Conv1d | nn.ConvTranspose1d):
        assert module.bias is not None
        tensors = module.weight, module.bias
        stride, padding = module.stride[0], int(module.padding[0])
        if isinstance(module, nn.Conv1d):
            return conv1d(*tensors, stride=stride, dilation=module.dilation[0], padding=padding)
        upsample = conv_transpose1d(*tensors, stride=stride)
        return replace(upsample, trim=(padding, padding - module.output_padding[0]))
    # Every container in a DAC applies its children in order.
    layers = [_streaming(child) for child in module.children()]
    if not layers:  # An activation.
        return lambda x, state: module(x.T[None])[0].T if len(x) else x
    is_residual = isinstance(module, DacResidualUnit)

    def run(x: Tensor, state: StreamState) -> Tensor:
        y = x
        for layer in layers:
            y = layer(y, state)
        return state.delay(run, x, len(y)) + y if is_residual else y

    return run

"""StyleTTS 2's text encoders, prosody predictor and decoder, and the network that they make up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, leaky_relu, scaled_dot_product_attention

from sonorant.engines.kokoro.network.generator import MEL_HOP, SAMPLE_RATE, ISTFTNet
from sonorant.engines.kokoro.network.layers import (
    LEAK,
    STYLE_WIDTH,
    AdaIN,
    AdaINCache,
    AdaINResBlock,
    BiLstm,
)
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.nn.fused_conv import Conv
from sonorant.engines.parallel import all_threads, allowed_threads, torch_threads
from sonorant.engines.stepping import Steps, run_to_end

VOCABULARY_SIZE, POSITIONS, WIDTH = 178, 512, 512
MAX_PHONEMES = POSITIONS - 2
"""A boundary token takes the position at each end."""
BERT_EMBEDDING, BERT_WIDTH, BERT_FEED_FORWARD, BERT_HEADS, BERT_LAYERS = 128, 768, 2048, 12, 12
BERT_EPSILON = 1e-12

FRAME_SAMPLES = 2 * MEL_HOP
FRAME_RATE = SAMPLE_RATE // FRAME_SAMPLES
DECODER_REACH, GENERATOR_REACH = 10, 7
"""Frames on either side that can affect a frame's output, and so how far each lags its input."""
GENERATOR_MARGIN = 2
"""The frames that the generator is given around a range. With so few, the two frames at each end
of the range are not quite those of a longer one, so a range should begin and end in silence."""


@dataclass(frozen=True)
class DecoderInput:
    """Everything that the decoder and the generator render. Its length is in frames."""

    text: Tensor  # [frames, 512]: the text encoder's features, repeated by duration
    f0: Tensor  # [2 * frames], in Hz
    energy: Tensor  # [2 * frames]
    source: Tensor  # [2 * frames, MEL_HOP]: the harmonic source's samples

    def __len__(self) -> int:
        return len(self.text)

    @classmethod
    def concatenate(cls, inputs: Sequence["DecoderInput"]) -> "DecoderInput":
        return cls(*map(torch.cat, zip(*(vars(each).values() for each in inputs), strict=True)))

    def select(self, frames: Tensor) -> "DecoderInput":
        """The frames at these indices, which need not be adjacent."""
        rows = torch.stack([2 * frames, 2 * frames + 1], 1).flatten()
        return DecoderInput(self.text[frames], self.f0[rows], self.energy[rows], self.source[rows])


class Network(nn.Module):
    """All of the weights. Every job shares them, and keeps its state in an `AdaINCache`."""

    def __init__(self) -> None:
        super().__init__()
        self.albert = PLBert()
        self.prosody = ProsodyPredictor()
        self.text_encoder = TextEncoder()
        self.decoder = AdaINDecoder()
        self.generator = ISTFTNet()

    @property
    def device(self) -> torch.device:
        return self.albert.tokens.device

    @cached_property
    def timbre_layers(self) -> list[AdaIN]:
        """The AdaIN layers that take the acoustic style, in a fixed order."""
        modules = (*self.decoder.modules(), *self.generator.modules())
        return [module for module in modules if isinstance(module, AdaIN)]

    def norms(self, adain: AdaINCache) -> Tensor:
        """[2, channels]: the scales and the shifts of every timbre layer, side by side."""
        return torch.cat([torch.stack(adain.affines[layer]) for layer in self.timbre_layers], 1)

    def adain(self, timbre: Tensor, norms: Tensor) -> AdaINCache:
        """The inverse of `norms`."""
        parts = torch.split(norms.to(self.device), [x.channels for x in self.timbre_layers], 1)
        affines = zip(self.timbre_layers, ((part[0], part[1]) for part in parts), strict=True)
        return AdaINCache(timbre, dict(affines))

    def decode(self, inputs: DecoderInput, adain: AdaINCache) -> Tensor:
        """The decoder's [mel frames, 512] for the whole of the inputs."""
        contours = self.decoder.contours(inputs.f0, inputs.energy)
        features: Tensor = self.decoder(inputs.text, contours, adain, StreamState(last=True))
        return features

    def render(self, inputs: DecoderInput, frames: range, adain: AdaINCache) -> Tensor:
        """The samples of those frames, in one window."""
        return run_to_end(RenderStream(self, inputs, frames, adain).read(frames.stop))


class RenderStream:
    """Renders a range of frames window by window, computing each row of each layer once.

    One job owns it. With the statistics in `adain` fixed, the windows join without a seam.
    `adapt` takes each chunk of the decoder's features with its energy, and gives the generator's
    input. Its first `margin_rows` rows come before `frames`.
    """

    def __init__(
        self,
        network: Network,
        inputs: DecoderInput,
        frames: range,
        adain: AdaINCache,
        adapt: Callable[[Tensor, Tensor], Tensor] = lambda features, energy: features,
    ) -> None:
        def widened(margin: int) -> range:
            return range(max(frames.start - margin, 0), min(frames.stop + margin, len(inputs)))

        self._network, self._inputs, self._adain, self._adapt = network, inputs, adain, adapt
        self._contours = network.decoder.contours(inputs.f0, inputs.energy)
        self._decoder_state, self._generator_state = StreamState(), StreamState()
        # What each part has yet to be given, and the frames that have yet to be read.
        self._undecoded = widened(GENERATOR_MARGIN + DECODER_REACH)
        self._generated = widened(GENERATOR_MARGIN)
        self.margin_rows = 2 * (frames.start - self._generated.start)
        self._next_row = 2 * self._undecoded.start
        self._samples = inputs.source.new_zeros(0)
        self._first_sample = self._generated.start * FRAME_SAMPLES
        self._unread = frames.start

    def read(self, stop: int) -> Steps[Tensor]:
        """The samples from where the last read ended, up to frame `stop`."""
        count = stop + DECODER_REACH + GENERATOR_REACH - self._undecoded.start
        if self._undecoded:
            yield from self._push(self._undecoded[:count])
        begin, end = (frame * FRAME_SAMPLES - self._first_sample for frame in (self._unread, stop))
        samples, self._samples = self._samples[begin:end], self._samples[end:]
        self._unread, self._first_sample = stop, stop * FRAME_SAMPLES
        return samples

    def _push(self, frames: range) -> Steps[None]:
        self._undecoded = self._undecoded[len(frames) :]
        self._decoder_state.last = self._generator_state.last = not self._undecoded
        chunk, network = slice(frames.start, frames.stop), self._network
        text, contours = self._inputs.text[chunk], self._contours[chunk]
        features = network.decoder(text, contours, self._adain, self._decoder_state)
        first, self._next_row = self._next_row, self._next_row + len(features)
        start = max(first, 2 * self._generated.start)
        stop = min(self._next_row, 2 * self._generated.stop)
        features = features[start - first : stop - first]
        features = self._adapt(features, self._inputs.energy[start:stop])
        yield []
        generator, state = network.generator, self._generator_state
        excite = generator.excitation(self._inputs.source[start:stop], self._adain, state)
        samples = yield from generator.steps(features, excite, self._adain, state)
        self._samples = torch.cat([self._samples, samples])


class PLBert(nn.Module):
    """PL-BERT, a phoneme-level ALBERT. It gives the prosody predictor its context."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(VOCABULARY_SIZE, BERT_EMBEDDING))
        self.positions = nn.Parameter(torch.empty(POSITIONS, BERT_EMBEDDING))
        self.embedding_norm = nn.LayerNorm(BERT_EMBEDDING, BERT_EPSILON)
        self.widen = Conv(BERT_EMBEDDING, BERT_WIDTH)  # embedding_hidden_mapping_in
        self.qkv, self.attended = Conv(BERT_WIDTH, 3 * BERT_WIDTH), Conv(BERT_WIDTH, BERT_WIDTH)
        self.attention_norm = nn.LayerNorm(BERT_WIDTH, BERT_EPSILON)
        self.up, self.down = (
            Conv(BERT_WIDTH, BERT_FEED_FORWARD),
            Conv(BERT_FEED_FORWARD, BERT_WIDTH),
        )
        self.output_norm = nn.LayerNorm(BERT_WIDTH, BERT_EPSILON)
        self.narrow = Conv(BERT_WIDTH, WIDTH)  # bert_encoder
        self.kernel: Callable[[Tensor], None] | None = None
        """All of the layers in one call, in place. It has no gradient."""

    @all_threads()
    def forward(self, ids: Tensor) -> Tensor:
        """[tokens] -> [tokens, 512]"""
        x = self.widen(self.embedding_norm(self.tokens[ids] + self.positions[: len(ids)]))
        if self.kernel and not x.requires_grad:
            self.kernel(x)
            return self.narrow(x)
        for _ in range(BERT_LAYERS):  # ALBERT's layers share one set of weights
            x = self.attention_norm(self.attended(self._attend(x), None, x))
            hidden = self.up(x)
            # Halves are whole vectors. Other shares end in scalar code, which rounds differently.
            with torch_threads(min(2, allowed_threads())):
                hidden = gelu(hidden, approximate="tanh")
            x = self.output_norm(self.down(hidden, None, x))
        return self.narrow(x)

    def _attend(self, x: Tensor) -> Tensor:
        # 3 x [1, heads, tokens, 64]
        query, key, value = self.qkv(x).view(1, len(x), 3, BERT_HEADS, -1).permute(2, 0, 3, 1, 4)
        return scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)


class ContourPredictor(nn.Module):
    """The F0 or the energy predictor: [frames, 512] -> [2 * frames]."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            [
                AdaINResBlock(512, 512),
                AdaINResBlock(512, 256, upsample=True),
                AdaINResBlock(256, 256),
            ]
        )
        self.project = nn.Linear(256, 1)

    def forward(self, x: Tensor, adain: AdaINCache) -> Tensor:
        for block in self.blocks:
            x = block(x, adain, StreamState(last=True))
        values: Tensor = self.project(x)[:, 0]
        return values


class ProsodyPredictor(nn.Module):
    """Predicts each token's duration, then F0 and energy, from the prosodic style."""

    def __init__(self) -> None:
        super().__init__()
        self.lstms = nn.ModuleList(BiLstm(WIDTH + STYLE_WIDTH) for _ in range(3))
        self.norms = nn.ModuleList(AdaIN(WIDTH) for _ in range(3))
        self.duration_lstm = BiLstm(WIDTH + STYLE_WIDTH)
        self.duration_project = nn.Linear(WIDTH, 50)
        self.contour_lstm = BiLstm(WIDTH + STYLE_WIDTH)
        self.pitch, self.energy = ContourPredictor(), ContourPredictor()

    def encode(self, context: Tensor, style: Tensor) -> Tensor:
        """The duration encoder: PL-BERT's [tokens, 512] -> [tokens, 640]."""
        styles = style.expand(len(context), -1)
        x = torch.cat([context, styles], 1)
        for lstm, norm in zip(self.lstms, self.norms, strict=True):
            x = torch.cat([layer_norm(lstm(x), (WIDTH,), *norm(style)), styles], 1)
        return x

    def durations(self, encoded: Tensor) -> Tensor:
        """Frames for each token, not yet rounded."""
        return torch.sigmoid(self.duration_project(self.duration_lstm(encoded))).sum(1)

    def contours(self, frames: Tensor, style: Tensor) -> tuple[Tensor, Tensor]:
        """[frames, 640] -> F0 in Hz and energy, each [2 * frames]"""
        x, adain = self.contour_lstm(frames), AdaINCache(style)
        return self.pitch(x, adain), self.energy(x, adain)


class TextEncoder(nn.Module):
    """The acoustic text encoder: [tokens] -> [tokens, 512]."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(VOCABULARY_SIZE, WIDTH))
        self.convs = nn.ModuleList(Conv(WIDTH, WIDTH, 5) for _ in range(3))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.lstm = BiLstm(WIDTH)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens[ids]
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = leaky_relu(norm(conv(x)), LEAK)
        encoded: Tensor = self.lstm(x)
        return encoded


class AdaINDecoder(nn.Module):
    """Turns aligned text features, F0 and energy into the generator's input."""

    def __init__(self) -> None:
        super().__init__()
        self.F0_conv = nn.Conv1d(1, 1, 3, stride=2, padding=1)
        self.N_conv = nn.Conv1d(1, 1, 3, stride=2, padding=1)
        self.asr_res = Conv(WIDTH, 64)
        self.encode = AdaINResBlock(WIDTH + 2, 1024)
        self.decode = nn.ModuleList(AdaINResBlock(1090, 1024) for _ in range(3))
        self.decode.append(AdaINResBlock(1090, WIDTH, upsample=True))

    def contours(self, f0: Tensor, energy: Tensor) -> Tensor:
        """Two [2 * frames] -> [frames, 2]"""
        return torch.cat([self.F0_conv(f0[None]), self.N_conv(energy[None])]).T

    def forward(
        self, text: Tensor, contours: Tensor, adain: AdaINCache, state: StreamState
    ) -> Tensor:
        """A chunk of [frames, 512] and [frames, 2] -> the [2 * frames, 512] that it completes."""
        x: Tensor = self.encode(torch.cat([text, contours], 1), adain, state)
        skip = torch.cat([self.asr_res(text), contours], 1)
        for block in self.decode:
            x = block(torch.cat([x, state.delay(block, skip, len(x))], 1), adain, state)
        return x

"""Our Firefly against values recorded from the publisher's, on the same seeded weights."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch

from sonorant.audio.clip import Clip
from sonorant.engines.devices import has_fast_bf16
from sonorant.engines.fish.codec import (
    STFT_PADDING,
    Firefly,
    check_codes,
    check_length,
    decoding,
    encoding,
)
from sonorant.engines.fish.firefly import _NativeConv
from sonorant.engines.interface import Decode, Encode
from sonorant.engines.nn.conv import StreamState, conv1d
from sonorant.errors import InvalidInput, ModelError
from tests.native.variants import each_variant
from tests.support.fish.small_codec import (
    RECORDED,
    layout,
    save_small_codec,
    seeded_clip,
    seeded_codes,
    small_weights,
)
from tests.support.seeding import finish

CPU = torch.device("cpu")
EXPECTED = dict(np.load(RECORDED))
CODES = seeded_codes(20)

kernels = each_variant()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save_small_codec(tmp_path_factory.mktemp("codec"))


@pytest.fixture(scope="module")
def codec(path):
    return Firefly(path, CPU, "fp32")


def assert_is_the_recorded_waveform(samples):
    assert samples.dtype == np.float32
    assert samples.shape == (20 * 2048,)
    np.testing.assert_allclose(samples[::7], EXPECTED["every_seventh_sample"], rtol=0, atol=1e-5)


def test_the_recorded_values_are_neither_silent_nor_saturated():
    waveform = EXPECTED["every_seventh_sample"]
    assert waveform.std() > 0.05
    assert np.abs(waveform).max() < 0.999
    assert len(np.unique(EXPECTED["codes_400000"])) > 150


def test_the_mel_spectrogram_equals_the_publishers(codec):
    samples = np.pad(seeded_clip(44_100), STFT_PADDING, mode="reflect")
    mels = codec.mel(torch.from_numpy(samples).unfold(0, 2048, 512))
    np.testing.assert_allclose(mels[::5], EXPECTED["every_fifth_mel_row"], atol=2e-4)


@pytest.mark.parametrize("length", EXPECTED["lengths"])
def test_codes_equal_the_publishers(codec, length):
    codes = finish(codec.encode(seeded_clip(length)))
    assert codes.dtype == np.int64
    np.testing.assert_array_equal(codes, EXPECTED[f"codes_{length}"])


@pytest.mark.parametrize(("length", "steps"), [(44_100, 1), (400_000, 4)])
def test_an_encoding_job_gives_whole_frames_in_short_steps(codec, length, steps):
    *working, (result,) = encoding(codec, Encode(Clip(seeded_clip(length), 44_100)))
    whole_frames = EXPECTED[f"codes_{length}"][:, : EXPECTED[f"frames_{length}"]]
    np.testing.assert_array_equal(result.value, whole_frames)
    assert working == [[]] * steps


def test_less_than_a_frame_is_refused():
    with pytest.raises(InvalidInput, match="shorter than one frame"):
        check_length(2047 / 44_100)
    check_length(2048 / 44_100)


@pytest.mark.parametrize("cuts", [(0, 20), range(21), (0, 1, 1, 4, 17, 20)])
def test_the_waveform_equals_the_publishers_however_it_is_streamed(codec, cuts):
    state = StreamState()
    pieces = [codec.decode(CODES[:, start:stop], state) for start, stop in pairwise(cuts)]
    assert_is_the_recorded_waveform(np.concatenate(pieces))
    np.testing.assert_allclose(
        np.concatenate(pieces), codec.decode(CODES, StreamState()), atol=1e-5
    )


def test_interleaved_streams_do_not_affect_each_other(codec):
    ours, theirs, pieces = StreamState(), StreamState(), []
    for piece in np.split(CODES, 4, axis=1):
        pieces.append(codec.decode(torch.from_numpy(piece), ours))
        codec.decode(seeded_codes(3), theirs)
    assert_is_the_recorded_waveform(np.concatenate(pieces))


def test_a_decoding_job_gives_the_waveform_in_short_steps(codec):
    blocks = [audio.samples for (audio,) in decoding(codec, Decode(CODES))]
    assert len(blocks) == 3
    assert_is_the_recorded_waveform(np.concatenate(blocks))


@pytest.mark.parametrize(
    ("codes", "cause"),
    [(CODES[:7], "have 7"), (CODES + 1, "one is 1000"), (CODES - 1, "one is -1")],
)
def test_codes_that_the_codec_lacks_are_refused(codes, cause):
    with pytest.raises(InvalidInput, match=cause):
        check_codes(codes)


def test_bf16_stays_close(path):
    expected = EXPECTED["every_seventh_sample"]
    codec, state = Firefly(path, CPU, "bf16"), StreamState()
    samples = np.concatenate([codec.decode(piece, state) for piece in np.split(CODES, 5, axis=1)])
    assert 1e-4 < (samples[::7] - expected).std() / expected.std() < 0.03
    np.testing.assert_array_equal(
        finish(codec.encode(seeded_clip(44_100))), EXPECTED["codes_44100"]
    )


@pytest.mark.parametrize("width", [4, 64], ids=["direct", "by FFT"])
def test_a_layer_on_the_kernels_is_within_rounding_of_torch(kernels, width):
    rng = torch.Generator().manual_seed(0)
    weight, bias, x = (
        torch.randn(size, generator=rng) for size in ((width, width, 7), (width,), (300, width))
    )
    expected = x + conv1d(weight, bias, dilation=5, causal=True)(x, StreamState())
    conv, state = _NativeConv(kernels, weight, bias, 5), StreamState()
    found = torch.cat([conv(chunk, state, chunk) for chunk in x.split([8, 16, 200, 76])])
    assert (found - expected).std() / expected.std() < 2e-3


def test_the_default_arithmetic_stays_close(path):
    expected = EXPECTED["every_seventh_sample"]
    codec, state = Firefly(path, CPU), StreamState()
    samples = np.concatenate([codec.decode(piece, state) for piece in np.split(CODES, 5, axis=1)])
    assert (samples[::7] - expected).std() / expected.std() < (0.03 if has_fast_bf16(CPU) else 1e-3)


def test_the_real_size_loads(tmp_path):
    shapes = layout("real")
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == (547, 47_065_218)
    tensors = {name: torch.tensor(0.01).expand(shape) for name, shape in shapes.items()}
    torch.save(tensors, tmp_path / "real.pth")
    samples = Firefly(tmp_path / "real.pth", CPU).decode(CODES[:, :1], StreamState())
    assert np.isfinite(samples).sum() == 2048


def test_a_training_checkpoint_loads(tmp_path):
    tensors = {f"generator.{name}": tensor for name, tensor in small_weights().items()}
    saved = {"state_dict": tensors | {"discriminator.weight": torch.ones(1)}, "epoch": 3}
    torch.save(saved, tmp_path / "training.ckpt")
    codec = Firefly(tmp_path / "training.ckpt", CPU, "fp32")
    assert_is_the_recorded_waveform(codec.decode(CODES, StreamState()))


def refusal(path):
    with pytest.raises(ModelError) as caught:
        Firefly(path, CPU)
    (line,) = str(caught.value).splitlines()
    assert str(path) in line
    return line


def test_a_missing_file_is_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.pth")


@pytest.mark.parametrize("kept", [0, 3, 5000, -100])
def test_a_truncated_file_is_named(path, tmp_path, kept):
    (tmp_path / "cut.pth").write_bytes(path.read_bytes()[:kept])
    assert "cut short" in refusal(tmp_path / "cut.pth")


BIAS = "head.conv_post.conv.bias"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: {"layers.0.wqkv.weight": torch.ones(2)}, "it has no backbone"),
        (lambda tensors: {name: tensors[name] for name in tensors.keys() - {BIAS}}, f"no {BIAS}"),
        (lambda tensors: tensors | {BIAS: torch.ones(2)}, "the shape (2,), not (1,)"),
        (lambda tensors: tensors | {"head.extra": torch.ones(2)}, "unexpected head.extra"),
        (lambda tensors: [tensors[BIAS]], "not a table of tensors"),
        (lambda tensors: {"needs code to load": Clip(None, 1)}, "not a file of tensors"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, change, cause):
    torch.save(change(small_weights()), tmp_path / "wrong.pth")
    assert cause in refusal(tmp_path / "wrong.pth")

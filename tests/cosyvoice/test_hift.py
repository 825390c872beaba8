"""The vocoder against the publisher's, with shared noise, whole and streamed."""

import numpy as np
import pytest
import torch

from sonorant.engines.cosyvoice.hift import FRAME_SAMPLES, Hift, WaveStream
from tests.support.cosyvoice.small_sound import loud_hift, recorded, seeded_mel, small_weights
from tests.support.seeding import finish


def load(folder, weights, dtype=torch.float32):
    torch.save(weights, folder / "hift.pt")
    return Hift(folder / "hift.pt", torch.device("cpu"), dtype)


@pytest.fixture(scope="module")
def hift(tmp_path_factory):
    return load(tmp_path_factory.mktemp("hift"), small_weights("hift"))


def whole(hift, frames, rng=None):
    stream = WaveStream(hift, rng or np.random.RandomState(0))
    return finish(stream.push(seeded_mel(frames), last=True))


@pytest.mark.parametrize("frames", [1, 2, 70])
def test_the_waveform_equals_the_publishers(hift, frames):
    samples = whole(hift, frames)
    assert (samples.dtype, samples.shape) == (np.float32, (frames * FRAME_SAMPLES,))
    # The publisher's phase is a float32 sum, which drifts as it grows.
    expected = recorded(f"every_seventh_sample_{frames}")
    np.testing.assert_allclose(samples[::7], expected, rtol=0, atol=5e-5)


def test_loud_output_is_clamped_as_the_publishers_is(tmp_path):
    samples = whole(load(tmp_path, loud_hift()), 2)
    assert abs(samples).max() == np.float32(0.99)
    np.testing.assert_allclose(samples, recorded("loud_samples"), rtol=0, atol=1e-3)


@pytest.mark.parametrize("lengths", [[1] * 26 + [0], [2, 50, 0, 18], [36, 34, 0]])
def test_streamed_audio_is_the_whole_audio_with_no_seams(hift, lengths):
    stream, frames = WaveStream(hift, np.random.default_rng(1)), sum(lengths)
    *pieces, final = seeded_mel(frames).split(lengths)
    blocks = [finish(stream.push(piece)) for piece in pieces]
    assert sum(map(len, blocks)) == (frames - len(final) - 20.25) * FRAME_SAMPLES
    blocks.append(finish(stream.push(final, last=True)))
    expected = whole(hift, frames, np.random.default_rng(1))
    np.testing.assert_allclose(np.concatenate(blocks), expected, rtol=0, atol=5e-5)


def test_no_frames_make_no_samples(hift):
    assert whole(hift, 0).shape == (0,)


def test_the_noise_comes_from_the_jobs_rng_alone(hift):
    before = torch.get_rng_state()
    one, again, other = (whole(hift, 3, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert np.array_equal(one, again)
    assert abs(one - other).max() > 1e-3
    assert torch.equal(torch.get_rng_state(), before)


def test_bfloat16_stays_close_to_the_publishers_float32(tmp_path):
    samples = whole(load(tmp_path, small_weights("hift"), torch.bfloat16), 70)
    expected = recorded("every_seventh_sample_70")
    assert (samples[::7] - expected).std() < 0.01 * expected.std()


def test_older_names_and_a_training_checkpoint_load_alike(hift, tmp_path):
    def older(name):
        name = name.replace("parametrizations.weight.original0", "weight_g")
        return "generator." + name.replace("parametrizations.weight.original1", "weight_v")

    saved = {older(name): tensor for name, tensor in small_weights("hift").items()}
    saved |= {"discriminator.weight": torch.ones(1), "epoch": 3, "step": 900}
    assert np.array_equal(whole(load(tmp_path, saved), 2), whole(hift, 2))

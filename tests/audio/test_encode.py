import io
import wave
from typing import get_args

import av
import numpy as np
import pytest
import soundfile

from sonorant.audio.encode import MEDIA_TYPES, AudioFormat, complete, open_encoder
from sonorant.errors import InvalidInput
from tests.audio.signals import cut, tone, voice

FORMATS = get_args(AudioFormat)
LOSSY = ("mp3", "opus", "aac")
G711 = {"mulaw": "ULAW", "alaw": "ALAW"}


class Trickle:
    """A socket as a player sees it: no seeking, and at most 1 KB a read."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 1024))


def encode(format, pieces, rate=24_000, bitrate=None):
    encoder = open_encoder(format, rate, bitrate)
    return b"".join([*map(encoder.push, pieces), encoder.finish()])


def play(format, data, rate):
    if format == "pcm":
        return np.frombuffer(data, "<i2") / 32_768
    if format in G711:
        bare = {"format": "RAW", "subtype": G711[format], "channels": 1, "samplerate": rate}
        return soundfile.read(io.BytesIO(data), **bare)[0]
    resampler = av.AudioResampler("flt", "mono", rate)
    with av.open(Trickle(data), "r") as container:
        frames = [*container.decode(audio=0), None]
        blocks = [out.to_ndarray()[0] for frame in frames for out in resampler.resample(frame)]
    return np.concatenate([[], *blocks])


def test_every_format_has_a_media_type():
    assert set(MEDIA_TYPES) == set(FORMATS)


@pytest.mark.parametrize("asked", [24_000, 44_100, 48_000])
@pytest.mark.parametrize("format", FORMATS)
def test_streams_play_in_small_reads_to_the_end_of_the_last_word(format, asked):
    rate = open_encoder(format, asked, None).sample_rate
    word = tone(0.1, rate)
    samples = np.concatenate([np.zeros(rate + 77, np.float32), word])
    played = play(format, encode(format, cut(samples, 0), asked), rate)
    assert 0 <= len(played) - len(samples) < 0.1 * rate
    assert np.square(played).sum() == pytest.approx(np.square(word).sum(), rel=0.12)


@pytest.mark.parametrize("format", FORMATS)
def test_the_same_samples_give_the_same_bytes_however_they_are_cut(format):
    assert encode(format, cut(voice(1), 1)) == encode(format, [voice(1)])


@pytest.mark.parametrize("format", FORMATS)
def test_little_audio_is_held_back(format):
    sent = open_encoder(format, 48_000, None).push(voice(0.3, 48_000))
    assert len(play(format, sent, 48_000)) > 0.2 * 48_000


def test_streamed_wav_has_one_header_which_waits_for_the_first_samples():
    encoder = open_encoder("wav", 44_100, None)
    assert encoder.push(np.empty(0, np.float32)) == b""
    assert encoder.push(np.float32([0.5])) == bytes.fromhex(
        "52494646 ffffffff 57415645 666d7420 10000000 0100 0100 44ac0000 88580100 0200 1000"
        "64617461 ffffffff 0040"
    )
    assert encoder.push(np.float32([-0.5])) + encoder.finish() == b"\x00\xc0"


@pytest.mark.parametrize("format", G711)
def test_g711_is_one_byte_a_sample_with_none_held_back(format):
    samples, encoder = voice(0.3, 8_000), open_encoder(format, 8_000, None)
    sent = encoder.push(samples)
    assert (len(sent), encoder.finish()) == (len(samples), b"")
    assert play(format, sent, 8_000) == pytest.approx(samples, rel=0.04, abs=1e-3)


def test_samples_out_of_range_never_wrap_around():
    data = encode("pcm", [np.float32([1, 7, -7, np.inf, np.nan])])
    assert np.frombuffer(data, "<i2").tolist() == [32_767, 32_767, -32_768, 32_767, 0]


@pytest.mark.parametrize("frames", [0, 5, 24_001])
def test_complete_wav_has_true_sizes(frames):
    whole = complete("wav", encode("wav", [voice()[:frames]]), frames)
    assert int.from_bytes(whole[4:8], "little") == len(whole) - 8
    with wave.open(io.BytesIO(whole)) as file:
        assert file.getnframes() == frames
        assert file.readframes(frames) == encode("pcm", [voice()[:frames]])


@pytest.mark.parametrize("rate", [8_000, 12_345, 44_100, 191_999])
def test_complete_flac_has_its_length_and_the_samples_of_the_wav(rate):
    samples = voice(0.7, rate)
    whole = complete("flac", encode("flac", [samples], rate), len(samples))
    with soundfile.SoundFile(io.BytesIO(whole)) as file:
        assert (file.frames, file.samplerate) == (len(samples), rate)
        assert file.read(dtype="int16").tobytes() == encode("pcm", [samples])


@pytest.mark.parametrize("format", [*LOSSY, *G711, "pcm"])
def test_other_streams_are_already_whole_files(format):
    streamed = encode(format, [voice(0.5)])
    assert complete(format, streamed, 12_000) == streamed


@pytest.mark.parametrize("format", FORMATS)
def test_a_stream_without_samples_is_a_valid_silent_file(format):
    played = play(format, complete(format, encode(format, []), 0), 24_000)
    assert len(played) < 0.1 * 24_000
    assert np.abs(played).max(initial=0) < 1e-3


@pytest.mark.parametrize(
    ("asked", "given"), [(16_000, 16_000), (22_050, 24_000), (44_100, 48_000), (96_000, 48_000)]
)
def test_opus_moves_to_a_rate_that_it_takes(asked, given):
    assert open_encoder("opus", asked, None).sample_rate == given


@pytest.mark.parametrize(
    ("format", "rate", "message"),
    [
        ("mp3", 96_000, "44100, 48000"),
        ("aac", 12_345, "22050, 24000"),
        ("wav", 0, "8000 to 192000"),
        ("flac", 10**12, "8000 to 192000"),
    ],
)
def test_impossible_rates_list_the_possible_ones(format, rate, message):
    with pytest.raises(InvalidInput, match=message):
        open_encoder(format, rate, None)


@pytest.mark.parametrize("rate", [8_000, 24_000, 48_000])
@pytest.mark.parametrize("format", LOSSY)
def test_bitrates_are_clamped(format, rate):
    noise = np.random.default_rng(0).normal(0, 0.1, rate // 2).astype(np.float32)
    low, high = (encode(format, [noise], rate, bitrate) for bitrate in (1, 10**12))
    assert len(low) < len(high)
    assert min(len(play(format, data, rate)) for data in (low, high)) >= len(noise)


def test_mp3_has_the_bitrate_asked_for():
    data = encode("mp3", [voice(2, 44_100)], 44_100, 192_000)
    assert len(data) * 8 / 2 == pytest.approx(192_000, rel=0.05)

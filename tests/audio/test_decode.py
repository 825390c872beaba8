import contextlib
import io
import socket
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.audio.decode import decode, file_extension, scan
from sonorant.audio.encode import open_encoder
from sonorant.errors import InvalidInput, TooLarge, Unavailable
from tests.audio.signals import PITCH, ffmpeg_bytes, level_db, pitch_of, soundfile_bytes, voice

WAV = soundfile_bytes(voice(), 24_000)


def with_sizes(riff, data):
    return WAV[:4] + struct.pack("<I", riff) + WAV[8:40] + struct.pack("<I", data) + WAV[44:]


def streamed(format):
    encoder = open_encoder(format, 24_000, None)
    return encoder.push(voice()) + encoder.finish()


FILES = {
    "8 kHz.wav": soundfile_bytes(voice(rate=8_000), 8_000),
    "48 kHz.wav": soundfile_bytes(voice(rate=48_000), 48_000),
    "stereo.wav": soundfile_bytes(np.stack([1.5 * voice(), 0.5 * voice()], axis=1), 24_000),
    "8-bit.wav": soundfile_bytes(voice(), 24_000, subtype="PCM_U8"),
    "24-bit.wav": soundfile_bytes(voice(), 24_000, subtype="PCM_24"),
    "float.wav": soundfile_bytes(voice(), 24_000, subtype="FLOAT"),
    "mu-law.wav": soundfile_bytes(voice(), 24_000, subtype="ULAW"),
    "rf64.wav": soundfile_bytes(voice(), 24_000, "RF64"),
    "size 0.wav": with_sizes(36, 0),
    "both sizes 0.wav": with_sizes(0, 0),
    "size unknown.wav": with_sizes(0xFFFFFFFF, 0xFFFFFFFF),
    "whole.flac": soundfile_bytes(voice(), 24_000, "FLAC"),
    "streamed.flac": streamed("flac"),
    "ten channels.aiff": soundfile_bytes(np.stack([voice()] * 10, axis=1), 24_000, "AIFF"),
    "tagged.mp3": ffmpeg_bytes(voice(), 24_000, "mp3", "libmp3lame"),
    "with a cover.mp3": ffmpeg_bytes(voice(), 24_000, "mp3", "libmp3lame", picture=True),
    "streamed.mp3": streamed("mp3"),
    "streamed.aac": streamed("aac"),
    "aac.m4a": ffmpeg_bytes(voice(), 24_000, "ipod", "aac"),
    "with video.m4a": ffmpeg_bytes(voice(), 24_000, "mp4", "aac", picture=True),
    "stereo vorbis.ogg": soundfile_bytes(np.stack([voice()] * 2, axis=1), 24_000, "OGG"),
    "opus.ogg": streamed("opus"),
    "opus.webm": ffmpeg_bytes(voice(), 24_000, "webm", "libopus"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_pitch_pace_and_level(name):
    clip = decode(FILES[name], max_seconds=3)
    assert (clip.samples.dtype, clip.samples.ndim) == (np.float32, 1)
    assert clip.seconds == pytest.approx(2, abs=0.1)
    assert pitch_of(clip.samples, clip.sample_rate) == pytest.approx(PITCH, abs=1)
    assert level_db(clip.samples) == pytest.approx(level_db(voice()), abs=1)
    assert file_extension(FILES[name]) == name[name.index(".") :]


@pytest.mark.parametrize("name", FILES)
def test_audio_past_the_limit_is_refused(name):
    with pytest.raises(TooLarge, match=r"1\.5 seconds"):
        decode(FILES[name], max_seconds=1.5)


def test_audio_exactly_at_the_limit_is_kept():
    assert decode(WAV, max_seconds=2).seconds == 2


def test_decoding_stops_at_the_limit():
    nan_at_the_end = np.append(voice(10), np.float32("nan"))
    with pytest.raises(TooLarge):
        decode(soundfile_bytes(nan_at_the_end, 24_000, subtype="FLOAT"), max_seconds=1)


def test_joined_files_keep_their_pitch_across_a_change_of_rate():
    second = ffmpeg_bytes(voice(rate=44_100), 44_100, "mp3", "libmp3lame")
    clip = decode(FILES["streamed.mp3"] + second, max_seconds=9)
    assert clip.seconds == pytest.approx(4, abs=0.2)
    last_second = clip.samples[-clip.sample_rate :]
    assert pitch_of(last_second, clip.sample_rate) == pytest.approx(PITCH, abs=2)


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
def test_vorbis_keeps_its_exact_length(rate):
    data = soundfile_bytes(voice(rate=rate)[:4_000], rate, "OGG")
    assert len(decode(data, max_seconds=3).samples) == 4_000


def test_chained_vorbis_is_read_to_the_end():
    data = b"".join(soundfile_bytes(voice(), 24_000, "OGG") for _ in range(2))
    assert decode(data, max_seconds=9).seconds == pytest.approx(4, abs=0.2)


def test_vorbis_that_is_cut_short_gives_what_is_there():
    data = soundfile_bytes(voice(10), 24_000, "OGG")
    assert 5 < decode(data[: len(data) * 9 // 10], max_seconds=11).seconds < 10


def test_floats_past_full_scale_are_scaled_not_clipped():
    clip = decode(soundfile_bytes(voice() * 32_768, 24_000, subtype="FLOAT"), max_seconds=3)
    np.testing.assert_allclose(clip.samples, voice() / np.abs(voice()).max(), atol=1e-6)


@pytest.mark.parametrize("format", ["WAV", "AIFF"])  # one for each decoder
@pytest.mark.parametrize("gains", [(1, -1), (-0.9, 1), (1, -0.5)])
def test_the_louder_channel_is_used_if_one_is_inverted(format, gains):
    stereo = soundfile_bytes(np.outer(voice(), gains), 24_000, format)
    np.testing.assert_allclose(decode(stereo, max_seconds=3).samples, voice(), atol=1e-4)


def test_two_speakers_on_their_own_channels_are_both_kept():
    left, right = np.append(voice(), 0 * voice()), np.append(0 * voice(), 0.5 * voice())
    clip = decode(soundfile_bytes(np.stack([left, right], axis=1), 24_000), max_seconds=4)
    np.testing.assert_allclose(clip.samples, (left + right) / 2, atol=1e-4)


@pytest.mark.parametrize("name", FILES)
def test_resampling_while_decoding_is_the_same_as_afterwards(name):
    file = scan(FILES[name], max_seconds=3)
    clip = file.decode(16_000)
    np.testing.assert_allclose(clip.samples, file.decode().resampled(16_000).samples, atol=1e-4)
    assert clip.samples.nbytes == pytest.approx(file.decoded_bytes(16_000), abs=4)


@pytest.mark.parametrize("format", ["WAV", "AIFF"])
def test_decoding_stops_when_its_caller_has_gone(format):
    data = soundfile_bytes(np.zeros(2**21, np.int16), 48_000, format)
    gone = False
    file = scan(data, max_seconds=60, gone=lambda: gone)
    gone = True
    for work in (file.decode, lambda: scan(data, max_seconds=60, gone=lambda: gone)):
        with pytest.raises(Unavailable):
            work()


BAD_FILES = {
    "empty": (b"", "empty"),
    "junk": (bytes(range(20)), "not in a known format"),
    "cut header": (WAV[:20], "not in a known format"),
    "header only": (WAV[:44], "no samples"),
    "nan": (soundfile_bytes(voice() * np.nan, 24_000, subtype="FLOAT"), "NaN"),
    "infinite": (soundfile_bytes(voice() + np.inf, 24_000, "AIFF", "FLOAT"), "infinite"),
    "slow": (soundfile_bytes(voice(), 1), "sample rate is 1 Hz"),
    "fast": (soundfile_bytes(voice(), 9_000_000, "AIFF"), "sample rate is 9,000,000 Hz"),
    "wide": (soundfile_bytes(np.zeros((10, 100)), 24_000), "100 channels"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_audio_says_what_is_wrong(name):
    data, message = BAD_FILES[name]
    with pytest.raises(InvalidInput, match=message):
        decode(data, max_seconds=3)


@pytest.mark.parametrize(
    "template",
    [
        "{target}",
        "ffconcat version 1.0\nfile '{target}'\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n",
    ],
)
def test_paths_and_urls_are_never_opened(template, tmp_path, monkeypatch):
    (tmp_path / "private.mp3").write_bytes(FILES["streamed.mp3"])
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("private.mp3", f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"):
            data = template.format(target=target).encode()
            with pytest.raises(InvalidInput, match="not in a known format"):
                decode(data, max_seconds=3)
            with pytest.raises(InvalidInput, match="not in a known format"):
                file_extension(data)
        with pytest.raises(BlockingIOError):
            server.accept()


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(list(FILES)),
    st.integers(0, 12_000),
    st.dictionaries(st.integers(0, 200) | st.integers(0, 2_000), st.integers(0, 255), max_size=6),
)
def test_damaged_files_decode_or_are_refused(name, length, changes):
    data = bytes(changes.get(index, byte) for index, byte in enumerate(FILES[name][:length]))
    with contextlib.suppress(InvalidInput):
        clip = decode(data, max_seconds=3)
        assert 0 < clip.seconds <= 3
        assert np.abs(clip.samples).max() <= 1


def test_a_high_rate_does_not_multiply_the_memory_that_a_limit_allows():
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 384_000, 1, "PCM_16", format="FLAC") as flac:
        for _ in range(160):
            flac.write(np.zeros(384_000, np.int16))
    with pytest.raises(TooLarge, match="too long for its rate"):
        decode(file.getvalue(), max_seconds=600)

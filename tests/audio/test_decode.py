import contextlib
import io
import socket
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.audio.decode import BareAudio, _open, decode, file_extension, scan
from sonorant.audio.encode import open_encoder
from sonorant.engines.reference_voices import read_reference
from sonorant.errors import InvalidInput, TooLarge, Unavailable
from tests.audio.signals import (
    PITCH,
    ffmpeg_bytes,
    level_db,
    pitch_of,
    soundfile_bytes,
    tone,
    video_bytes,
    voice,
)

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
    "program stream.mpeg": video_bytes("mpeg", "mp2", [(0, voice(rate=16_000))]),
    "transport stream.ts": video_bytes("mpegts", "mp2", [(0, voice(rate=16_000))]),
    "video.avi": video_bytes("avi", "pcm_s16le", [(0, voice(rate=16_000))]),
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
@pytest.mark.parametrize(("length", "slack"), [(70_000, 0), (4_000, 256)])
def test_vorbis_keeps_its_length(rate, length, slack):
    """FFmpeg can be out by part of a block, but only if the file has a single page of audio."""
    data = soundfile_bytes(voice(9, rate)[:length], rate, "OGG")
    assert len(decode(data, max_seconds=9).samples) == pytest.approx(length, abs=slack)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith((".wav", "whole.flac"))])
def test_lossless_files_give_the_samples_that_libsndfile_reads(name):
    data = WAV if "size" in name else FILES[name]
    expected = soundfile.read(io.BytesIO(data), always_2d=True)[0].mean(axis=1)
    np.testing.assert_allclose(decode(FILES[name], max_seconds=3).samples, expected, atol=1e-7)


@pytest.mark.parametrize("encoding", ["pcm", "mulaw", "alaw"])
def test_bare_samples_are_read_at_the_stated_rate(encoding):
    clip = scan(streamed(encoding), max_seconds=3, bare=BareAudio(encoding, 24_000)).decode()
    assert clip.sample_rate == 24_000
    np.testing.assert_allclose(clip.samples, voice(), atol=0.01)
    with pytest.raises(InvalidInput, match="sample rate is 0 Hz"):
        scan(streamed(encoding), max_seconds=3, bare=BareAudio(encoding, 0))


BEEP = tone(1, 16_000)


@pytest.mark.parametrize(
    ("muxer", "codec"), [("matroska", "aac"), ("mp4", "aac"), ("mpegts", "mp2"), ("mpeg", "mp2")]
)
def test_sound_that_starts_late_or_jumps_keeps_its_times(muxer, codec):
    file = scan(video_bytes(muxer, codec, [(5, BEEP), (9, BEEP)]), max_seconds=6)
    loud = file.start + np.flatnonzero(np.abs(file.decode().samples) > 0.1) / 16_000
    assert [loud[0], loud[-1]] == pytest.approx([5, 10], abs=0.15)
    assert not any((loud > 6.2) & (loud < 8.8))


def test_a_gap_counts_towards_the_limit_unless_only_a_clock_jumped():
    far_apart = [(0, BEEP), (40_000, BEEP)]
    with pytest.raises(TooLarge):
        decode(video_bytes("matroska", "aac", far_apart), max_seconds=60)
    clip = decode(video_bytes("mpegts", "mp2", far_apart), max_seconds=60)
    assert clip.seconds == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("muxer", ["matroska", "mp4"])
@pytest.mark.parametrize(("default", "hertz"), [(None, 300), (1, 500)])
def test_the_default_track_is_used_or_else_the_first(muxer, default, hertz):
    tracks = [[(0, tone(1, 16_000, each))] for each in (300, 500)]
    clip = decode(video_bytes(muxer, "aac", *tracks, default=default), max_seconds=3)
    assert pitch_of(clip.samples, 16_000) == pytest.approx(hertz, abs=2)


def test_no_picture_is_decoded():
    with _open(FILES["program stream.mpeg"]) as container:
        assert container.streams.video[0].codec_context.sample_aspect_ratio is None


def test_chained_vorbis_is_read_to_the_end():
    data = b"".join(soundfile_bytes(voice(), 24_000, "OGG") for _ in range(2))
    assert decode(data, max_seconds=9).seconds == pytest.approx(4, abs=0.2)


def test_vorbis_that_is_cut_short_gives_what_is_there():
    data = soundfile_bytes(voice(10), 24_000, "OGG")
    assert 5 < decode(data[: len(data) * 9 // 10], max_seconds=11).seconds < 10


def test_floats_past_full_scale_are_scaled_not_clipped():
    clip = decode(soundfile_bytes(voice() * 32_768, 24_000, subtype="FLOAT"), max_seconds=3)
    np.testing.assert_allclose(clip.samples, voice() / np.abs(voice()).max(), atol=1e-6)


@pytest.mark.parametrize("gains", [(1, -1), (-0.9, 1), (1, -0.5)])
def test_the_louder_channel_is_used_if_one_is_inverted(gains):
    stereo = soundfile_bytes(np.outer(voice(), gains), 24_000)
    np.testing.assert_allclose(decode(stereo, max_seconds=3).samples, voice(), atol=1e-4)


def test_two_speakers_on_their_own_channels_are_both_kept():
    left, right = np.append(voice(), 0 * voice()), np.append(0 * voice(), 0.5 * voice())
    clip = decode(soundfile_bytes(np.stack([left, right], axis=1), 24_000), max_seconds=4)
    np.testing.assert_allclose(clip.samples, (left + right) / 2, atol=1e-4)


ANN, BOB = (
    read_reference(name).clip.resampled(24_000).samples[:96_000] for name in ("wren", "rook")
)
IN_TURN = np.append(ANN, 0 * BOB), np.append(0 * ANN, BOB)
ROOM = np.random.default_rng(0).normal(size=(2, 2400)) * np.geomspace(0.05, 0.0005, 2400)


@pytest.mark.parametrize(
    "channels",
    [
        (ANN, -ANN),
        (ANN, 0 * ANN),
        [np.convolve(ANN, echoes) for echoes in ROOM],
        (IN_TURN[0] + 0.2 * IN_TURN[1], IN_TURN[1] + 0.2 * IN_TURN[0]),
    ],
    ids=["inverted", "one silent", "two microphones in a room", "each heard in the other's"],
)
def test_channels_that_hold_one_sound_are_not_taken_apart(channels):
    file = scan(soundfile_bytes(np.stack(channels, axis=1), 24_000), max_seconds=9)
    assert file.apart() == [file]


@pytest.mark.parametrize(
    "voices", [(ANN, np.roll(BOB, 30_000)), IN_TURN], ids=["at once", "in turn"]
)
def test_channels_that_differ_are_taken_apart_loudest_first(voices):
    first, second = voices[0], 0.1 * voices[1]
    channels = np.stack([second, 0.5 * first, first], axis=1)
    parts = scan(soundfile_bytes(channels, 24_000), max_seconds=9).apart()
    np.testing.assert_allclose(
        [part.decode().samples for part in parts], [first, second], atol=1e-4
    )


@pytest.mark.parametrize("name", FILES)
def test_resampling_while_decoding_is_the_same_as_afterwards(name):
    file = scan(FILES[name], max_seconds=3)
    clip = file.decode(16_000)
    np.testing.assert_allclose(clip.samples, file.decode().resampled(16_000).samples, atol=1e-4)
    assert clip.samples.nbytes == pytest.approx(file.decoded_bytes(16_000), abs=4)


def test_decoding_stops_when_its_caller_has_gone():
    data = soundfile_bytes(np.zeros(2**21, np.int16), 48_000)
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


@pytest.mark.parametrize("subtype", ["G721_32", "NMS_ADPCM_32"])
def test_the_telephone_codecs_that_ffmpeg_cannot_read(subtype):
    data = soundfile_bytes(tone(3, 8_000), 8_000, "WAV", subtype)
    expected, _ = soundfile.read(io.BytesIO(data), frames=24_000, dtype="float32")
    np.testing.assert_array_equal(decode(data, max_seconds=4).samples[:24_000], expected)
    assert file_extension(data) == ".wav"

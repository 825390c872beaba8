"""A session's incoming audio: where its turns start and stop, and what is kept of them."""

from collections import deque
from collections.abc import Iterator
from typing import Literal, cast

import av
import numpy as np

from sonorant.api.openai.realtime.events import Format, Input, TurnDetection
from sonorant.audio.clip import Clip, Samples
from sonorant.audio.vad import FRAME, SAMPLE_RATE, VoiceDetector

Change = Literal["started", "stopped", "full"]
"""After "full", the turn goes on, but what is kept of it must be taken."""

_FRAME_MS = 1000 * FRAME // SAMPLE_RATE
_PACKET_BYTES = 16_384
_FAINT_SPEECH = 0.15
"""Within a turn, any frame likelier than this is kept, since it may be a whispered word."""
_HYSTERESIS = 0.7
"""The share of the threshold that speech must fall below to have stopped."""
# In frames.
_ONSET = 3
"""Fewer in a row are a click, which should interrupt nobody."""
_TAIL = 3
"""What is kept after the last speech. A pause has then begun."""
_LONGEST_PAUSE = 1_000 // _FRAME_MS
_FULL_AT_A_PAUSE, _FULL = 15_000 // _FRAME_MS, 28_000 // _FRAME_MS


class InputBuffer:
    """Silence is dropped as it comes. How the audio is cut into messages changes nothing."""

    def __init__(self) -> None:
        self.in_speech = False
        self.start_ms = self.kept_until_ms = self.now_ms = 0
        """Where the detected turn began, where what is kept ends, and how much audio has come."""
        self._detector = VoiceDetector()
        self._decoder = _Decoder(Format())
        self._unframed: Samples = np.empty(0, np.float32)
        self._kept: list[Samples] = []
        self._since_kept: deque[Samples] = deque()
        # Each counts the latest frames in a row.
        self._onset = self._pause = self._silence = 0

    @property
    def samples(self) -> int:
        return FRAME * len(self._kept)

    @property
    def in_pause(self) -> bool:
        """If so, `clip` stays as it is unless the speech goes on."""
        return bool(self._kept) and self._pause >= _TAIL

    def append(self, audio: bytes, settings: Input) -> Iterator[Change]:
        if self._decoder.format.model_dump() != settings.format.model_dump():
            self._decoder = _Decoder(settings.format)
        for block in self._decoder.decode(audio):
            self._unframed = np.append(self._unframed, block)
            for probability in self._detector.feed(block):
                frame, self._unframed = self._unframed[:FRAME].copy(), self._unframed[FRAME:]
                self.now_ms += _FRAME_MS
                if change := self._add(frame, probability, settings.turn_detection):
                    yield change

    def clip(self) -> Clip:
        return Clip(np.concatenate(self._kept), SAMPLE_RATE)

    def drop_kept(self) -> None:
        self._kept = []

    def clear(self) -> None:
        self._kept, self._since_kept, self._onset, self.in_speech = [], deque(), 0, False

    def _add(self, frame: Samples, probability: float, vad: TurnDetection | None) -> Change | None:
        padding = vad.prefix_padding_ms // _FRAME_MS + _ONSET if vad else 0
        self._since_kept.append(frame)
        while len(self._since_kept) > max(padding, _LONGEST_PAUSE):
            self._since_kept.popleft()

        if vad and not self.in_speech:
            self._onset = self._onset + 1 if probability >= vad.threshold else 0
            if self._onset < _ONSET:
                return None
            self._since_kept = deque(self._since_kept, padding)
            self.start_ms = self.now_ms - _FRAME_MS * len(self._since_kept)
            self.in_speech, self._pause, self._silence = True, 0, 0
            self._keep()
            return "started"

        is_speech = vad is not None and probability >= _HYSTERESIS * vad.threshold
        self._silence = 0 if is_speech else self._silence + 1
        self._pause = 0 if is_speech or probability > _FAINT_SPEECH else self._pause + 1
        if not self._pause or (self._kept and self._pause <= _TAIL):
            self._keep()
        if vad and not is_speech and self._silence * _FRAME_MS >= vad.silence_duration_ms:
            return "stopped"
        return "full" if len(self._kept) >= (_FULL_AT_A_PAUSE if self.in_pause else _FULL) else None

    def _keep(self) -> None:
        self._kept += self._since_kept
        self._since_kept, self.kept_until_ms = deque(), self.now_ms


class _Decoder:
    """To the detector's rate. FFmpeg's resampler holds back 2 ms, and soxr's up to 115."""

    def __init__(self, format: Format) -> None:
        self.format = format
        name = "pcm_s16le" if format.encoding == "pcm" else f"pcm_{format.encoding}"
        self._codec = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
        self._codec.sample_rate, self._codec.layout = format.sample_rate, "mono"
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, threads=1)
        self._odd_byte = b""

    def decode(self, audio: bytes) -> Iterator[Samples]:
        audio = self._odd_byte + audio
        end = len(audio) // 2 * 2
        self._odd_byte = audio[end:]
        for start in range(0, end, _PACKET_BYTES):
            [frame] = self._codec.decode(av.Packet(audio[start : min(start + _PACKET_BYTES, end)]))
            for resampled in self._resampler.resample(frame):
                yield np.asarray(resampled.to_ndarray()[0], np.float32)

"""HiFT, the vocoder: mel frames to 24 kHz audio.

hift = Hift(path, device, dtype)                   # one for the engine
stream = WaveStream(hift, dice)                    # one for each utterance
samples = yield from stream.push(mel, last=False)
"""

from sonorant.engines.cosyvoice.hift.source import FRAME_SAMPLES, SAMPLE_RATE
from sonorant.engines.cosyvoice.hift.vocoder import FILE_NAME, Hift, WaveStream

__all__ = ["FILE_NAME", "FRAME_SAMPLES", "SAMPLE_RATE", "Hift", "WaveStream"]

"""Audio to be transcribed, decoded within the memory budget."""

from collections.abc import Iterator
from contextlib import contextmanager

from sonorant.audio.clip import Clip
from sonorant.audio.decode import scan
from sonorant.errors import TooLarge
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.memory import MemoryBudget
from sonorant.synthesis.recogniser import SAMPLE_RATE


@contextmanager
def clip_to_transcribe(
    audio: bytes | Clip, max_seconds: float, memory: MemoryBudget, caller: Caller
) -> Iterator[tuple[Clip, float]]:
    """Wait for room, and give the clip at the recogniser's rate, with its original length."""
    if isinstance(audio, Clip):
        if audio.seconds > max_seconds:
            raise TooLarge(f"the audio is longer than the limit of {max_seconds:g} s")
        size = audio.samples.nbytes * SAMPLE_RATE // audio.sample_rate
        with memory.claim_for_clip(size, caller):
            yield audio.resampled(SAMPLE_RATE), audio.seconds
        return
    file = scan(audio, max_seconds=max_seconds, gone=caller.gone)
    with memory.claim_for_clip(file.decoded_bytes(SAMPLE_RATE), caller):
        yield file.decode(SAMPLE_RATE), file.seconds

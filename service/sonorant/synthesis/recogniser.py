"""Speech recognition through the queue, with the audio decoded within the memory budget."""

from dataclasses import dataclass

from sonorant.audio.clip import Clip
from sonorant.audio.decode import BareAudio, scan
from sonorant.audio.speech import has_speech
from sonorant.engines.catalogue import MIB, RECOGNISER
from sonorant.engines.interface import Transcribe, Transcript
from sonorant.engines.transcripts import merged
from sonorant.errors import TooLarge
from sonorant.models.registry import Registry
from sonorant.scheduling.caller import Caller, Priority
from sonorant.scheduling.memory import MemoryPool
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import clip_priority

SAMPLE_RATE = 16_000
WINDOWS_BYTES = 350 * MIB
"""What the windows of a long recording hold while they are decoded together."""
_PROMPT_CHARACTERS = 4096
"""Whisper uses only the end of a prompt, and a long one would hold a worker to be tokenised."""


@dataclass(frozen=True)
class TranscriptionOptions:
    """All but the last are those of the engines' `Transcribe`."""

    language: str | None = None
    prompt: str | None = None
    word_times: bool = False
    translate: bool = False
    bare: BareAudio | None = None
    """What the bytes are, if they are not a file."""


PLAIN = TranscriptionOptions()


@dataclass(frozen=True)
class Transcription:
    transcript: Transcript
    seconds: float


class Recogniser:
    """Safe to use from any thread."""

    def __init__(self, models: Registry, queue: JobQueue, memory: MemoryPool) -> None:
        self._models = models
        self._queue = queue
        self._memory = memory

    def transcribe(
        self, audio: bytes | Clip, options: TranscriptionOptions, max_seconds: float, caller: Caller
    ) -> Transcription:
        """For a request of its own, which takes a place in the queue."""
        if isinstance(audio, Clip):
            if audio.seconds > max_seconds:
                raise TooLarge(f"the audio is longer than the limit of {max_seconds:g} s")
            with self._queue.admit(clip_priority(audio.seconds), caller):
                return Transcription(self.hear(audio, caller, options), audio.seconds)
        # A full queue refuses a file before it is read, so its size has to stand for its length.
        with self._queue.admit(Priority.BRIEF if len(audio) <= MIB else Priority.BULK, caller):
            file = scan(audio, max_seconds=max_seconds, gone=caller.gone, bare=options.bare)
            size, priority = file.decoded_bytes(SAMPLE_RATE), clip_priority(file.seconds)
            size += WINDOWS_BYTES if priority is Priority.BULK else 0
            with self._memory.claim(size, priority, caller):
                heard = [
                    self.hear(part.decode(SAMPLE_RATE), caller, options) for part in file.apart()
                ]
        return Transcription(merged(heard, file.start), file.start + file.seconds)

    def hear(self, clip: Clip, caller: Caller, options: TranscriptionOptions = PLAIN) -> Transcript:
        if not has_speech(clip):
            return Transcript("", None, ())
        prompt = options.prompt and options.prompt[-_PROMPT_CHARACTERS:]
        # Resampled here, because an hour of audio would be one very long step on a worker.
        clip = clip.resampled(SAMPLE_RATE)
        spec = Transcribe(clip, options.language, prompt, options.word_times, options.translate)
        engine = self._models.engine(RECOGNISER, caller)
        transcript: Transcript = self._queue.run(engine, spec, clip_priority(clip.seconds), caller)
        return transcript

"""From uploaded or stored recordings to the references that an engine takes."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

from sonorant.audio.clip import Clip
from sonorant.audio.decode import AudioFile, scan
from sonorant.audio.loudness import level_in_place
from sonorant.audio.reference import CleanSpeech, clean_speech
from sonorant.audio.speech import require_speech
from sonorant.engines.catalogue import MIB, Model
from sonorant.engines.interface import Reference, Transcript, VoiceData
from sonorant.errors import InvalidInput, ModelError, TooLarge, naming
from sonorant.scheduling.caller import Caller, Priority
from sonorant.scheduling.memory import MemoryBudget
from sonorant.settings import Settings
from sonorant.text.characters import join_words
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter
from sonorant.voices.refinement.pieces import Piece, as_pieces
from sonorant.voices.refinement.repair import repair
from sonorant.voices.store import Recording

logger = logging.getLogger(__name__)

MAX_TRANSCRIPT_LENGTH = 50_000

_PREPARATION_BYTES, REFINEMENT_BYTES = 32 * MIB, 896 * MIB
"""What each job holds between its steps, beside the audio."""
_RECOGNISER_RATE = 16_000


@dataclass(frozen=True)
class Upload:
    """The references of a request. The other fields mean what those of `StoredVoice` do."""

    recordings: tuple[Recording, ...]
    stamp: bytes
    styles: Mapping[str, VoiceData | None] = field(default_factory=dict)
    not_refined: Mapping[str, str] = field(default_factory=dict)
    wants_refinement: bool = False
    refine_unasked: bool | None = None


@dataclass(frozen=True)
class Takes:
    """Recordings that have been read. Each list has an item for each of them, but the last."""

    clips: list[Clip]
    """The main speaker's speech."""
    transcripts: list[str]
    """The words of `clips`."""
    recordings: list[Recording]
    """As they were given, but with a transcript where they had none."""
    warnings: tuple[str, ...]


def content_key(recordings: Sequence[Recording]) -> bytes:
    """A cache key for uploads, found without decoding them."""
    digest = hashlib.sha256()
    for recording in recordings:
        for part in (recording.audio, recording.text.strip().encode(errors="surrogatepass")):
            digest.update(len(part).to_bytes(8))
            digest.update(part)
    return digest.digest()


class ReferenceReader:
    """Decodes, checks and cleans recordings on the caller's thread, and finds their words.

    Decoded audio is lent for a `with` block, which waits for room in the memory budget. Such blocks
    must not be nested, or two requests could wait for each other.
    """

    def __init__(
        self,
        settings: Settings,
        segmenter: Callable[[Model], Segmenter],
        transcribe: Callable[[Clip, Caller], Transcript],
        memory: MemoryBudget,
    ) -> None:
        self.settings = settings
        self.memory = memory
        self._segmenter = segmenter
        self._transcribe = transcribe

    def check_sizes(self, recordings: Sequence[Recording]) -> None:
        """The limits on uploads that need no decoding. A stored folder is not held to them."""
        if len(recordings) > (limit := self.settings.max_references):
            raise TooLarge(f"there are {len(recordings)} references, and the limit is {limit}")
        if any(len(recording.text) > MAX_TRANSCRIPT_LENGTH for recording in recordings):
            raise TooLarge(f"a reference's text is over {MAX_TRANSCRIPT_LENGTH} characters")

    @contextmanager
    def read(
        self,
        model: Model,
        recordings: Sequence[Recording],
        caller: Caller,
        job_bytes: int = _PREPARATION_BYTES,
    ) -> Iterator[Takes]:
        files = self.scan(recordings, caller)
        # A recording that is transcribed is also held at the recogniser's rate.
        size = sum(file.decoded_bytes() + file.decoded_bytes(_RECOGNISER_RATE) for file in files)
        with self.memory.work.claim(size + job_bytes if files else 0, Priority.BRIEF, caller):
            takes = self._takes(model, recordings, files, caller)
            try:
                yield takes
            finally:
                takes.clips.clear()  # The borrower's name for them outlives its `with` block.

    def references(self, model: Model, takes: Takes) -> tuple[Reference, ...]:
        # A clone is as loud as its reference, so this sets its level from the first sample.
        for clip in () if model.levels_voices else takes.clips:
            level_in_place(clip)
        pairs = zip(takes.clips, takes.transcripts, strict=True)
        return tuple(Reference(clip, self._segments(model, text)) for clip, text in pairs)

    def pieces(self, model: Model, takes: Takes, caller: Caller) -> tuple[Reference, ...]:
        """Short references to refine on, whose transcripts have been checked against the audio."""
        whole = list(map(Piece, takes.clips, takes.transcripts))
        pieces = as_pieces(whole, lambda clip: self._transcribe(clip, caller).phrases)
        return tuple(Reference(each.clip, self._segments(model, each.text)) for each in pieces)

    def _takes(
        self, model: Model, recordings: Sequence[Recording], files: list[AudioFile], caller: Caller
    ) -> Takes:
        cleaned, warnings = [], []
        for number, file in enumerate(files, start=1):
            with _naming_one_of(recordings, number):
                require_speech(clip := file.decode())
            cleaned.append(clean_speech(clip))
            subject = f"reference {number}" if files[1:] else "the reference audio"
            warnings += [f"{subject} {fault}" for fault in cleaned[-1].faults]
        given = transcripts = [each.text.strip() for each in recordings]
        if model.needs_transcripts:
            transcripts = [self._words(*each, caller) for each in zip(cleaned, given, strict=True)]
        triples = zip(recordings, given, transcripts, strict=True)
        filled = [Recording(each.audio, text or heard) for each, text, heard in triples]
        return Takes([speech.clip for speech in cleaned], transcripts, filled, tuple(warnings))

    def _words(self, speech: CleanSpeech, given: str, caller: Caller) -> str:
        if not given:
            return self._transcribe(speech.clip, caller).text.strip()
        if speech.has_all_words:
            return given
        try:
            heard = self._transcribe(speech.clip, caller).phrases
        except ModelError as error:
            logger.warning("A transcript is used unchecked: %s", error)
            return given
        return join_words(phrase.text for phrase in repair(given, heard)) or given

    def scan(self, recordings: Sequence[Recording], caller: Caller) -> list[AudioFile]:
        """This refuses recordings that are too long, without keeping their audio."""
        limit = self.settings.max_reference_seconds
        files: list[AudioFile] = []
        for number, recording in enumerate(recordings, start=1):
            with _naming_one_of(recordings, number):
                files.append(scan(recording.audio, max_seconds=limit, gone=caller.gone))
            if sum(file.seconds for file in files) > limit:
                raise TooLarge(f"the references together are longer than the limit of {limit:g} s")
        return files

    def _segments(self, model: Model, text: str) -> tuple[Segment, ...]:
        segmenter = self._segmenter(model)
        try:
            segmenter.feed(text)
            segmenter.flush()
            segments = tuple(iter(segmenter.next_segment, None))
        except InvalidInput:
            # The speaker may use a language that the model cannot; the voice still carries over.
            return ()
        return segments if any(segment.words for segment in segments) else ()


def _naming_one_of(recordings: Sequence[Recording], number: int) -> AbstractContextManager[None]:
    return naming(f"reference {number}") if len(recordings) > 1 else nullcontext()

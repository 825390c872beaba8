"""From uploaded or stored recordings to the references that an engine takes."""

import hashlib
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Lock

from sonorant.audio.clip import Clip
from sonorant.audio.decode import AudioFile, scan
from sonorant.audio.loudness import level_in_place
from sonorant.audio.speech import require_speech, sounds_like_speech
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Reference, Transcript
from sonorant.errors import InvalidInput, TooLarge, naming
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.memory import MIB, MemoryBudget, Share
from sonorant.settings import Settings
from sonorant.text.lexicon import Lexicon
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter
from sonorant.voices.pieces import Piece, as_pieces
from sonorant.voices.store import Recording

logger = logging.getLogger(__name__)

MAX_TRANSCRIPT_LENGTH = 50_000

_PREPARATION_BYTES, _REFINEMENT_BYTES = 32 * MIB, 896 * MIB
"""What each job holds between its steps, beside the audio."""
_RECOGNISER_RATE = 16_000
_REMEMBERED_WARNINGS = 1024
"""More than there are prepared voices, so that a cached voice still has its warning."""


def content_key(recordings: Sequence[Recording]) -> bytes:
    """A cache key for uploads, found without decoding them."""
    digest = hashlib.sha256()
    for recording in recordings:
        for part in (recording.audio, recording.text.strip().encode(errors="surrogatepass")):
            digest.update(len(part).to_bytes(8))
            digest.update(part)
    return digest.digest()


class ReferenceReader:
    """Decodes and checks recordings on the caller's thread, and fills in missing transcripts.

    Decoded audio is lent for a `with` block, which waits for room in the memory budget. Such blocks
    must not be nested, or two requests could wait for each other.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        lexicon: Lexicon | None,
        transcribe: Callable[[Clip, Caller], Transcript],
        memory: MemoryBudget,
    ) -> None:
        self.model = model
        self.settings = settings
        self.memory = memory
        self._lexicon = lexicon
        self._transcribe = transcribe
        self._lock = Lock()
        self._warnings: OrderedDict[bytes, tuple[str, ...]] = OrderedDict()

    @property
    def needs_transcripts(self) -> bool:
        return "cloning without a transcript" not in self.model.capabilities

    def check_sizes(self, recordings: Sequence[Recording]) -> None:
        """The limits on uploads that need no decoding. A stored folder is not held to them."""
        if len(recordings) > (limit := self.settings.max_references):
            raise TooLarge(f"there are {len(recordings)} references, and the limit is {limit}")
        if any(len(recording.text) > MAX_TRANSCRIPT_LENGTH for recording in recordings):
            raise TooLarge(f"a reference's text is over {MAX_TRANSCRIPT_LENGTH} characters")

    def clips(
        self, recordings: Sequence[Recording], caller: Caller
    ) -> AbstractContextManager[list[Clip]]:
        return self._decoded(recordings, caller, self.memory.references, _PREPARATION_BYTES)

    @contextmanager
    def references(
        self, recordings: Sequence[Recording], caller: Caller
    ) -> Iterator[tuple[Reference, ...]]:
        with self.clips(recordings, caller) as clips:
            # A clone is as loud as its reference, so this sets its level from the first sample.
            for clip in () if self.model.levels_voices else clips:
                level_in_place(clip)
            yield tuple(
                Reference(clip, self._segments(each.text.strip() or self.transcribe(clip, caller)))
                for each, clip in zip(recordings, clips, strict=True)
            )

    @contextmanager
    def references_to_refine(
        self, recordings: Sequence[Recording], caller: Caller
    ) -> Iterator[tuple[Reference, ...]]:
        """Short references, whose transcripts have been checked against the audio."""
        with self._decoded(recordings, caller, self.memory.long_work, _REFINEMENT_BYTES) as clips:
            whole = [Piece(clip, each.text) for each, clip in zip(recordings, clips, strict=True)]
            pieces = as_pieces(whole, lambda clip: self._transcribe(clip, caller).phrases)
            yield tuple(Reference(piece.clip, self._segments(piece.text)) for piece in pieces)

    def warnings(self, recordings: Sequence[Recording]) -> tuple[str, ...]:
        """What the caller should be told about recordings that were decoded lately."""
        if not self._warnings:  # as is usual, and then no upload has to be hashed
            return ()
        key = content_key([recording for recording in recordings if recording.audio])
        with self._lock:
            if key in self._warnings:
                self._warnings.move_to_end(key)
            return self._warnings.get(key, ())

    def with_transcripts(
        self, recordings: Sequence[Recording], caller: Caller
    ) -> Sequence[Recording]:
        if all(recording.text.strip() for recording in recordings):
            return recordings
        with self.clips(recordings, caller) as clips:
            return [
                Recording(recording.audio, recording.text.strip() or self.transcribe(clip, caller))
                for recording, clip in zip(recordings, clips, strict=True)
            ]

    def transcribe(self, clip: Clip, caller: Caller) -> str:
        """The words of a reference that came without any, unless the model has no use for them."""
        return self._transcribe(clip, caller).text.strip() if self.needs_transcripts else ""

    @contextmanager
    def _decoded(
        self, recordings: Sequence[Recording], caller: Caller, share: Share, job_bytes: int
    ) -> Iterator[list[Clip]]:
        files = self._scan(recordings, caller)
        # A recording that is transcribed is also held at the recogniser's rate.
        size = sum(file.decoded_bytes() + file.decoded_bytes(_RECOGNISER_RATE) for file in files)
        with share.claim(size + job_bytes if files else 0, caller):
            clips = [file.decode() for file in files]
            try:
                self._check_for_speech(recordings, clips)
                yield clips
            finally:
                clips.clear()  # The borrower's name for the list outlives its `with` block.

    def _scan(self, recordings: Sequence[Recording], caller: Caller) -> list[AudioFile]:
        limit = self.settings.max_reference_seconds
        files: list[AudioFile] = []
        for number, recording in enumerate(recordings, start=1):
            with _naming_one_of(recordings, number):
                files.append(scan(recording.audio, max_seconds=limit, gone=caller.gone))
            if sum(file.seconds for file in files) > limit:
                raise TooLarge(f"the references together are longer than the limit of {limit:g} s")
        return files

    def _check_for_speech(self, recordings: Sequence[Recording], clips: Sequence[Clip]) -> None:
        warnings = []
        for number, clip in enumerate(clips, start=1):
            with _naming_one_of(recordings, number):
                require_speech(clip)
            if not sounds_like_speech(clip):
                which = f"reference {number}" if len(clips) > 1 else "the reference audio"
                warnings.append(
                    f"no speech was found in {which}, so the voice may not be a likeness"
                )
        if warnings and not self.warnings(recordings):
            logger.warning("A doubtful recording: %s", "; ".join(warnings))
            key = content_key(recordings)
            with self._lock:
                self._warnings[key] = tuple(warnings)
                if len(self._warnings) > _REMEMBERED_WARNINGS:
                    self._warnings.popitem(last=False)

    def _segments(self, text: str) -> tuple[Segment, ...]:
        model = self.model
        segmenter = Segmenter(model.segment_sizes, model.installed_languages, lexicon=self._lexicon)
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

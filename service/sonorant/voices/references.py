"""From uploaded or stored recordings to the references that an engine takes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sonorant.audio.clip import Clip
from sonorant.audio.decode import AudioFile, scan
from sonorant.audio.loudness import level_in_place
from sonorant.audio.speech import require_speech, sounds_like_speech
from sonorant.engines.catalogue import MIB, Model
from sonorant.engines.interface import Reference, Transcript
from sonorant.errors import InvalidInput, TooLarge, naming
from sonorant.scheduling.caller import Caller, Priority
from sonorant.scheduling.memory import MemoryBudget
from sonorant.settings import Settings
from sonorant.text.lexicon import Lexicon
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter
from sonorant.voices.refinement.pieces import Piece, as_pieces
from sonorant.voices.store import Recording

MAX_TRANSCRIPT_LENGTH = 50_000

_PREPARATION_BYTES, _REFINEMENT_BYTES = 32 * MIB, 896 * MIB
"""What each job holds between its steps, beside the audio."""
_RECOGNISER_RATE = 16_000


def content_key(recordings: Sequence[Recording]) -> bytes:
    """A cache key for uploads, found without decoding them."""
    digest = hashlib.sha256()
    for recording in recordings:
        for part in (recording.audio, recording.text.strip().encode(errors="surrogatepass")):
            digest.update(len(part).to_bytes(8))
            digest.update(part)
    return digest.digest()


def warnings_about(clips: Sequence[Clip]) -> tuple[str, ...]:
    """What is wrong with recordings that are used all the same."""
    return tuple(
        f"no speech was found in {f'reference {number}' if clips[1:] else 'the reference audio'}, "
        "so the voice may not be a likeness"
        for number, clip in enumerate(clips, start=1)
        if not sounds_like_speech(clip)
    )


class ReferenceReader:
    """Decodes and checks recordings on the caller's thread, and fills in missing transcripts.

    Decoded audio is lent for a `with` block, which waits for room in the memory budget. Such blocks
    must not be nested, or two requests could wait for each other.
    """

    def __init__(
        self,
        settings: Settings,
        lexicon: Callable[[], Lexicon | None],
        transcribe: Callable[[Clip, Caller], Transcript],
        memory: MemoryBudget,
    ) -> None:
        self.settings = settings
        self.memory = memory
        self._lexicon = lexicon
        self._transcribe = transcribe

    def check_sizes(self, recordings: Sequence[Recording]) -> None:
        """The limits on uploads that need no decoding. A stored folder is not held to them."""
        if len(recordings) > (limit := self.settings.max_references):
            raise TooLarge(f"there are {len(recordings)} references, and the limit is {limit}")
        if any(len(recording.text) > MAX_TRANSCRIPT_LENGTH for recording in recordings):
            raise TooLarge(f"a reference's text is over {MAX_TRANSCRIPT_LENGTH} characters")

    @contextmanager
    def clips(
        self, recordings: Sequence[Recording], caller: Caller, job_bytes: int = _PREPARATION_BYTES
    ) -> Iterator[list[Clip]]:
        files = self._scan(recordings, caller)
        # A recording that is transcribed is also held at the recogniser's rate.
        size = sum(file.decoded_bytes() + file.decoded_bytes(_RECOGNISER_RATE) for file in files)
        with self.memory.work.claim(size + job_bytes if files else 0, Priority.BRIEF, caller):
            clips = [file.decode() for file in files]
            try:
                for number in range(len(clips)):
                    with _naming_one_of(recordings, number + 1):
                        require_speech(clips[number])
                yield clips
            finally:
                clips.clear()  # The borrower's name for the list outlives its `with` block.

    @contextmanager
    def references(
        self, model: Model, recordings: Sequence[Recording], caller: Caller
    ) -> Iterator[tuple[Reference, ...]]:
        with self.clips(recordings, caller) as clips:
            # A clone is as loud as its reference, so this sets its level from the first sample.
            for clip in () if model.levels_voices else clips:
                level_in_place(clip)
            transcribed = self.with_transcripts(model, recordings, clips, caller)
            yield tuple(
                Reference(clip, self._segments(model, each.text))
                for each, clip in zip(transcribed, clips, strict=True)
            )

    @contextmanager
    def references_to_refine(
        self, model: Model, recordings: Sequence[Recording], caller: Caller
    ) -> Iterator[tuple[Reference, ...]]:
        """Short references, whose transcripts have been checked against the audio."""
        with self.clips(recordings, caller, _REFINEMENT_BYTES) as clips:
            transcribed = self.with_transcripts(model, recordings, clips, caller)
            whole = [Piece(clip, each.text) for each, clip in zip(transcribed, clips, strict=True)]
            pieces = as_pieces(whole, lambda clip: self._transcribe(clip, caller).phrases)
            yield tuple(Reference(each.clip, self._segments(model, each.text)) for each in pieces)

    def with_transcripts(
        self, model: Model, recordings: Sequence[Recording], clips: Sequence[Clip], caller: Caller
    ) -> list[Recording]:
        """Those that came without words are transcribed, unless the model has no use for any."""

        def words(clip: Clip) -> str:
            return self._transcribe(clip, caller).text.strip() if model.needs_transcripts else ""

        return [
            Recording(each.audio, each.text.strip() or words(clip))
            for each, clip in zip(recordings, clips, strict=True)
        ]

    def _scan(self, recordings: Sequence[Recording], caller: Caller) -> list[AudioFile]:
        limit = self.settings.max_reference_seconds
        files: list[AudioFile] = []
        for number, recording in enumerate(recordings, start=1):
            with _naming_one_of(recordings, number):
                files.append(scan(recording.audio, max_seconds=limit, gone=caller.gone))
            if sum(file.seconds for file in files) > limit:
                raise TooLarge(f"the references together are longer than the limit of {limit:g} s")
        return files

    def _segments(self, model: Model, text: str) -> tuple[Segment, ...]:
        sizes, languages = model.segment_sizes, model.installed_languages
        segmenter = Segmenter(sizes, languages, lexicon=self._lexicon())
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

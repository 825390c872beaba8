"""From uploaded or stored recordings to the references that an engine takes."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant.audio.speech import require_speech
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Reference, Transcript
from sonorant.errors import InvalidInput, TooLarge, naming
from sonorant.scheduling.caller import Caller
from sonorant.settings import Settings
from sonorant.text.lexicon import Lexicon
from sonorant.text.segment import Segment
from sonorant.text.segmenter import Segmenter
from sonorant.voices.pieces import Piece, as_pieces
from sonorant.voices.store import Recording

MAX_TRANSCRIPT_LENGTH = 50_000


def content_key(recordings: Sequence[Recording]) -> bytes:
    """A cache key for uploads, found without decoding them."""
    digest = hashlib.sha256()
    for recording in recordings:
        for part in (recording.audio, recording.text.strip().encode(errors="surrogatepass")):
            digest.update(len(part).to_bytes(8))
            digest.update(part)
    return digest.digest()


class ReferenceReader:
    """Decodes and checks recordings on the caller's thread, and fills in missing transcripts."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        lexicon: Lexicon | None,
        transcribe: Callable[[Clip, Caller], Transcript],
    ) -> None:
        self.model = model
        self.settings = settings
        self._lexicon = lexicon
        self._transcribe = transcribe

    def check_sizes(self, recordings: Sequence[Recording]) -> None:
        """The limits on uploads that need no decoding. A stored folder is not held to them."""
        if len(recordings) > (limit := self.settings.max_references):
            raise TooLarge(f"there are {len(recordings)} references, and the limit is {limit}")
        if any(len(recording.text) > MAX_TRANSCRIPT_LENGTH for recording in recordings):
            raise TooLarge(f"a reference's text is over {MAX_TRANSCRIPT_LENGTH} characters")

    def decode(self, recordings: Sequence[Recording]) -> list[Clip]:
        limit = self.settings.max_reference_seconds
        clips: list[Clip] = []
        for number, recording in enumerate(recordings, start=1):
            with naming(f"reference {number}") if len(recordings) > 1 else nullcontext():
                clips.append(decode(recording.audio, max_seconds=limit))
                require_speech(clips[-1])
            if sum(clip.seconds for clip in clips) > limit:
                raise TooLarge(f"the references together are longer than the limit of {limit:g} s")
        return clips

    def read(self, recordings: Sequence[Recording], caller: Caller) -> tuple[Reference, ...]:
        return tuple(
            Reference(clip, self._segments(recording.text.strip() or self.transcribe(clip, caller)))
            for recording, clip in zip(recordings, self.decode(recordings), strict=True)
        )

    def read_for_refinement(
        self, recordings: Sequence[Recording], caller: Caller
    ) -> tuple[Reference, ...]:
        """Short references, whose transcripts have been checked against the audio."""
        clips = self.decode(recordings)
        whole = [Piece(clip, each.text) for each, clip in zip(recordings, clips, strict=True)]
        pieces = as_pieces(whole, lambda clip: self._transcribe(clip, caller).phrases)
        return tuple(Reference(piece.clip, self._segments(piece.text)) for piece in pieces)

    def with_transcripts(
        self, recordings: Sequence[Recording], caller: Caller
    ) -> Sequence[Recording]:
        if all(recording.text.strip() for recording in recordings):
            return recordings
        return [
            Recording(recording.audio, recording.text.strip() or self.transcribe(clip, caller))
            for recording, clip in zip(recordings, self.decode(recordings), strict=True)
        ]

    def transcribe(self, clip: Clip, caller: Caller) -> str:
        return self._transcribe(clip, caller).text.strip()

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

"""A long recording is cut, and its faulty transcript repaired, on what Whisper really hears."""

import numpy as np

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Done, Result, Transcribe
from sonorant.voices.refinement.pieces import Piece, as_pieces
from tests.whisper.espeak_speech import RATE, speak

FIRST = "The weather is very nice today. My favourite computer is on the table."
SECOND = "The family is waiting at the station."


def test_the_pieces_have_the_words_that_were_said_in_the_users_spelling(base):
    def hear(clip):
        job, events = base.start(Transcribe(clip)), []
        while Done() not in events:
            events += base.step([job])[0]
        return next(event.value.phrases for event in events if isinstance(event, Result))

    first, second = speak(FIRST), speak(SECOND)
    clip = Clip(np.concatenate([first, np.zeros(26 * RATE, np.float32), second]), RATE)
    partial_and_wrong = FIRST.replace("today", "in Rome") + " The family"
    pieces = as_pieces([Piece(clip, partial_and_wrong)], hear)
    assert [piece.text for piece in pieces] == [FIRST, SECOND]
    for piece, samples in zip(pieces, (first, second), strict=True):
        assert np.square(piece.clip.samples).sum() > 0.99 * np.square(samples).sum()

from threading import Event

import numpy as np
import pytest

from sonorant.audio.clip import Clip
from sonorant.errors import InvalidInput, ModelError, TooLarge, Unavailable
from sonorant.scheduling.caller import Caller
from sonorant.synthesis.recogniser import TranscriptionOptions
from sonorant.synthesis.request import SpeechRequest
from tests.support.fakes import HEARD, reference_wav, wait_until


def test_audio_is_transcribed(synthesizer):
    result = synthesizer.transcribe(
        reference_wav(seconds=3, sample_rate=48_000), TranscriptionOptions("fr")
    )
    assert (result.transcript.text, result.transcript.language, result.seconds) == (HEARD, "fr", 3)
    assert synthesizer.recogniser.asked[0].clip.sample_rate == 16_000


def test_silence_is_empty_text_and_loads_nothing(synthesizer):
    result = synthesizer.transcribe(Clip(np.zeros(16_000, np.float32), 16_000))
    assert (result.transcript.text, result.seconds, synthesizer.recogniser.loads) == ("", 1, 0)


def test_junk_and_overlong_audio_are_refused(serve):
    synthesizer = serve(max_transcription_seconds=1)
    with pytest.raises(InvalidInput):
        synthesizer.transcribe(b"twenty bytes of junk")
    for audio in (reference_wav(seconds=2), Clip(np.zeros(32_000, np.float32), 16_000)):
        with pytest.raises(TooLarge):
            synthesizer.transcribe(audio)
    assert synthesizer.queue_depth == 0


def test_the_recogniser_loads_once_and_holds_nobody_up(synthesizer, threads):
    recogniser, left = synthesizer.recogniser, Event()
    recogniser.load_gate.close()
    leaver = threads.submit(synthesizer.transcribe, reference_wav(), caller=Caller(left.is_set))
    wait_until(recogniser.load_gate.reached.is_set)
    stayer = threads.submit(synthesizer.transcribe, reference_wav())
    assert synthesizer.speak(SpeechRequest(), "Speech goes on.").whole()
    left.set()
    with pytest.raises(Unavailable, match="cancelled"):
        leaver.result()
    recogniser.load_gate.open()
    assert stayer.result().transcript.text == HEARD
    assert recogniser.loads == 1


def test_a_failed_load_is_reported_and_tried_again(synthesizer):
    synthesizer.recogniser.load_error = OSError("the hub is down")
    with pytest.raises(ModelError, match=r"whisper.*the hub is down"):
        synthesizer.transcribe(reference_wav())
    synthesizer.recogniser.load_error = None
    assert synthesizer.transcribe(reference_wav()).transcript.text == HEARD

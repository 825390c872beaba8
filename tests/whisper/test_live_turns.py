"""The real model behind the Realtime socket."""

from sonorant.engines.reference_voices import read_reference, transcript_of
from tests.support.fakes import fake_synthesizer
from tests.support.serving import serving
from tests.support.turns import OPENING, RATE, opening, realtime, silence
from tests.whisper.hearing import words


def test_turns_in_pcm_and_from_a_telephone(base, tmp_path):
    reading = read_reference("heron").clip.resampled(RATE).samples
    with fake_synthesizer(tmp_path) as synthesizer:
        synthesizer.recogniser.run = base.run
        with serving(synthesizer) as url, realtime(url) as session:
            session.configure(turn_detection={"type": "server_vad", "silence_duration_ms": 900})
            session.append((reading * 32767).astype("<i2").tobytes() + silence(1.5), 10**6)
            first = session.until("completed")[-1]
            session.configure(format={"type": "audio/pcmu"}, turn_detection=None)
            session.append(b"\xff" * 16_000 + opening(8_000, "mulaw"), 160)
            session.commit()
            second = session.until("completed")[-1]
    assert words(first.transcript) == words(transcript_of("heron"))
    assert words(second.transcript) == words(OPENING)
    assert [each.code for each in first.languages] == ["en"]

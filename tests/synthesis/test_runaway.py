import pytest

from sonorant.engines.interface import Speak
from sonorant.engines.lm import batching
from sonorant.engines.lm.batching import BatchingEngine
from sonorant.errors import EngineFailure
from sonorant.scheduling.caller import Priority
from sonorant.synthesis.turns import Pace
from sonorant.synthesis.utterance import MAX_SILENT_STEPS, Utterance


class Mute(BatchingEngine):
    sample_rate = 24_000

    def run(self, spec):
        while True:
            yield []

    def advance(self, states):
        pass


def test_only_the_steps_that_a_job_gets_count_toward_a_runaway(monkeypatch):
    monkeypatch.setattr(batching, "STEP_SECONDS", 0)
    engine = Mute()
    pace = Pace(1.0, (1.0, 1.0))
    jobs = [engine.start(None), engine.start(None)]
    working, skipped = (Utterance(engine, Speak({}), Priority.BULK, None, pace) for _ in jobs)
    for _ in range(MAX_SILENT_STEPS):
        first, second = engine.step(jobs)
        assert working.after_step(first) == skipped.after_step(second) == ([], 0, 0)
    first, second = engine.step(jobs)
    assert skipped.after_step(second) == ([], 0, 0)
    with pytest.raises(EngineFailure, match="makes no audio"):
        working.after_step(first)

"""The queue and its worker, through the synthesizer."""

from threading import Event

import pytest

from sonorant.engines.interface import Done, NeedsText, Sampling, Speak
from sonorant.errors import EngineFailure, InvalidInput, ModelError, Unavailable, Unsupported
from sonorant.scheduling import worker
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.task import MAX_UNREAD_BLOCKS
from sonorant.synthesis.request import SpeechRequest
from tests.support.fakes import FakeEngine, FakeSynthesizer, reference_wav, wait_until

PLAIN = SpeechRequest(format="pcm", sample_rate=24_000)
SEEDED = SpeechRequest(seed=7)
CHAPTER = "The night was long and the road went on. " * 220


def misbehave(engine, steps):
    engine.run = lambda spec: steps()


def test_health_follows_the_life_of_the_worker(tmp_path):
    with FakeSynthesizer(tmp_path) as synthesizer:
        synthesizer.engine.gate.close()
        synthesizer.start()
        wait_until(synthesizer.engine.gate.reached.is_set)
        assert synthesizer.health() == "warming_up"
        with pytest.raises(Unavailable, match="warming up"):
            synthesizer.speak(PLAIN, "Hello.")
        synthesizer.engine.gate.open()
        synthesizer.wait_until_ready()
        assert synthesizer.health() == "ok"
    assert synthesizer.health() == "stopping"
    with pytest.raises(Unavailable, match="stopping"):
        synthesizer.speak(PLAIN, "Hello.")


@pytest.mark.parametrize("error", [ModelError("no weights"), OSError("no weights")])
def test_a_model_that_does_not_load_is_reported(tmp_path, error):
    def fail():
        raise error

    with FakeSynthesizer(tmp_path) as synthesizer:
        synthesizer.load_gate.pass_through = fail
        synthesizer.start()
        with pytest.raises(ModelError, match="no weights"):
            synthesizer.wait_until_ready()
        assert synthesizer.health() == "failed"
        with pytest.raises(Unavailable, match="no weights"):
            synthesizer.speak(PLAIN, "Hello.")


def test_a_model_that_does_not_speak_is_never_healthy(tmp_path):
    with FakeSynthesizer(tmp_path) as synthesizer:
        synthesizer.engine.fail_on_block = 1
        synthesizer.start()
        with pytest.raises(EngineFailure):
            synthesizer.wait_until_ready()
        assert synthesizer.health() == "failed"


def test_the_warm_up_is_seeded_and_one_runaway_does_not_stop_the_start(tmp_path):
    with FakeSynthesizer(tmp_path) as synthesizer:
        engine = synthesizer.engine
        engine.gate.pass_through = lambda: setattr(engine, "never_end", len(engine.utterances) < 2)
        synthesizer.start()
        synthesizer.wait_until_ready()
        assert [each.spec.seed for each in engine.utterances] == [0, 1]


def fail_three_times(synthesizer):
    for _ in range(3):
        with pytest.raises(EngineFailure):
            synthesizer.speak(PLAIN, "Hello.").whole()


def test_health_fails_while_the_engine_fails_every_job(serve):
    synthesizer = serve(background_work=False)
    synthesizer.engine.passes_probes = False
    synthesizer.engine.fail_on_block = 1
    fail_three_times(synthesizer)
    wait_until(lambda: synthesizer.health() == "failed")
    synthesizer.engine.fail_on_block = None
    wait_until(lambda: synthesizer.health() == "ok")
    assert synthesizer.speak(PLAIN, "Hello.").whole()


def test_requests_that_fail_for_their_own_reasons_do_not_fail_health(serve):
    synthesizer = serve(background_work=False)
    synthesizer.engine.passes_probes = False
    engine = synthesizer.engine

    def fail_without_a_seed():
        if engine.utterances[-1].spec.seed is None:
            raise RuntimeError("this text breaks the model")

    engine.gate.pass_through = fail_without_a_seed
    fail_three_times(synthesizer)
    wait_until(lambda: len(engine.utterances) == 4 and engine.utterances[-1].closed)
    assert synthesizer.health() == "ok"


def test_a_stuck_step_fails_the_health_check_until_it_ends(serve):
    synthesizer = serve(stuck_timeout=0.05)
    synthesizer.engine.gate.close()
    speech = synthesizer.speak(PLAIN, "Hello.")
    wait_until(lambda: synthesizer.health() == "stuck")
    synthesizer.engine.gate.open()
    assert speech.whole()
    wait_until(lambda: synthesizer.health() == "ok")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_worker_leaves_nobody_waiting(synthesizer):
    def die():
        raise SystemExit

    misbehave(synthesizer.engine, die)
    with pytest.raises(Unavailable):
        synthesizer.speak(PLAIN, "Hello.").whole()
    wait_until(lambda: synthesizer.health() == "failed")


def test_a_full_queue_refuses_at_once_and_recovers(serve):
    synthesizer = serve(max_queue=2)
    synthesizer.engine.gate.close()
    first, second = (synthesizer.speak(PLAIN, "Hello.") for _ in range(2))
    assert synthesizer.queue_depth == 2
    for call in (
        lambda: synthesizer.speak(PLAIN, "Hello."),
        lambda: synthesizer.transcribe(reference_wav()),
    ):
        with pytest.raises(Unavailable, match="queue is full"):
            call()
    second.close()
    third = synthesizer.speak(PLAIN, "Hello.")
    synthesizer.engine.gate.open()
    assert first.whole() == third.whole()
    assert synthesizer.queue_depth == 0


def test_an_exception_fails_its_own_job_alone(synthesizer):
    synthesizer.engine.fail_on_block = 2
    chunks = synthesizer.speak(PLAIN, "One two three.").chunks()
    bystander = synthesizer.speak(PLAIN, "One.")
    assert next(chunks)
    with pytest.raises(EngineFailure, match="told to fail"):
        next(chunks)
    assert bystander.whole()
    synthesizer.engine.fail_on_block = None
    assert synthesizer.speak(PLAIN, "One two three.").whole()
    assert synthesizer.health() == "ok"


def test_an_engines_own_explanation_is_passed_on(synthesizer):
    def refuse():
        yield [NeedsText()]
        raise Unsupported("cannot read that")

    misbehave(synthesizer.engine, refuse)
    with pytest.raises(Unsupported, match=r"^cannot read that$"):
        synthesizer.speak(PLAIN, "Hello.").whole()


def test_a_runaway_is_stopped_at_a_cap_that_scales_with_the_text(synthesizer):
    synthesizer.engine.never_end = True
    lengths = []
    for text in ("Hi.", "This sentence is a good deal longer than that one was."):
        speech = synthesizer.speak(PLAIN, text)
        with pytest.raises(EngineFailure, match="ran away"):
            speech.whole()
        lengths.append(speech.seconds)
    assert 2 * lengths[0] < lengths[1] < 60


def test_a_runaway_that_makes_no_audio_is_stopped(synthesizer):
    def spin():
        while True:
            yield []

    misbehave(synthesizer.engine, spin)
    with pytest.raises(EngineFailure, match="no audio"):
        synthesizer.speak(PLAIN, "Hello.").whole()


@pytest.mark.parametrize(("asks", "reason"), [(1, "stop"), (2, "length")])
def test_an_engine_that_stops_short_is_reported(synthesizer, asks, reason):
    def stop_short():
        for _ in range(asks):
            yield [NeedsText()]
        yield [Done(reason)]

    misbehave(synthesizer.engine, stop_short)
    with pytest.raises(EngineFailure, match="before the end"):
        synthesizer.speak(PLAIN, "Hello.").whole()


def test_a_cut_by_the_clients_own_limit_is_not_the_servers_fault(synthesizer):
    def cut():
        yield [NeedsText()]
        yield [Done("length")]

    misbehave(synthesizer.engine, cut)
    with pytest.raises(InvalidInput, match="Raise max_new_tokens"):
        synthesizer.speak(SpeechRequest(sampling=Sampling(max_new_tokens=5)), "Hello.").whole()


def test_freed_memory_goes_back_after_a_crowd_and_not_after_one_request(synthesizer, monkeypatch):
    trims = []
    monkeypatch.setattr(worker, "return_freed_memory", lambda: trims.append(1))
    synthesizer.speak(PLAIN, "Hello.").whole()
    crowd = [synthesizer.speak(PLAIN, CHAPTER) for _ in range(4)]
    next(chunks := crowd[-1].chunks())
    assert trims == []
    for speech in (chunks, *crowd):
        speech.close()
    wait_until(lambda: trims)


def test_a_hang_up_frees_the_worker_within_a_step(synthesizer):
    engine = synthesizer.engine
    engine.free_blocks = 1
    engine.gate.close()
    chunks = synthesizer.speak(PLAIN, CHAPTER).chunks()
    next(chunks)
    wait_until(engine.gate.reached.is_set)
    chunks.close()
    assert synthesizer.queue_depth == 0
    engine.gate.open()
    assert synthesizer.speak(PLAIN, "Hi.").whole()
    assert (engine.utterances[0].blocks, engine.utterances[0].closed) == (2, True)


def test_a_request_abandoned_while_queued_never_starts(synthesizer, threads):
    engine, left = synthesizer.engine, Event()
    engine.gate.close()
    running = synthesizer.speak(PLAIN, "First.")
    wait_until(engine.gate.reached.is_set)
    queued = threads.submit(synthesizer.speak(PLAIN, "Second.", caller=Caller(left.is_set)).whole)
    left.set()
    with pytest.raises(Unavailable, match="cancelled"):
        queued.result()
    engine.gate.open()
    running.whole()
    assert engine.spoken == ["First."]


def test_a_chapter_does_not_block_a_reply(synthesizer, threads):
    engine = synthesizer.engine
    engine.free_blocks = 50
    engine.gate.close()
    chapter = threads.submit(synthesizer.speak(PLAIN, CHAPTER).whole)
    wait_until(engine.gate.reached.is_set)
    reply = synthesizer.speak(PLAIN, "Lights on.")
    assert synthesizer.health() == "ok"
    # Let the chapter's step end, and hold it again at its hundredth block.
    engine.free_blocks = 100
    held, engine.gate = engine.gate, type(engine.gate)()
    engine.gate.close()
    held.open()
    assert reply.whole()
    assert not chapter.done()


def test_a_listener_who_does_not_read_holds_back_only_their_own_job(synthesizer):
    stalled = synthesizer.speak(PLAIN, CHAPTER)
    wait_until(lambda: synthesizer.engine.utterances)
    utterance = synthesizer.engine.utterances[0]
    wait_until(lambda: utterance.blocks == MAX_UNREAD_BLOCKS)
    assert synthesizer.speak(PLAIN, "Others are served meanwhile. " * 20).whole()
    assert utterance.blocks == MAX_UNREAD_BLOCKS
    stalled.whole()
    assert utterance.text == CHAPTER.strip()


def test_closing_the_synthesizer_cuts_streams_with_an_error(synthesizer):
    speech = synthesizer.speak(PLAIN, CHAPTER)
    wait_until(lambda: synthesizer.engine.utterances)
    synthesizer.close()
    with pytest.raises(Unavailable, match="stopping"):
        speech.whole()
    assert synthesizer.engine.utterances[0].closed


def test_a_seed_gives_the_same_bytes_alone_and_under_load(synthesizer, threads):
    text = "The same words, every time. And a second sentence too."
    alone = {synthesizer.speak(SEEDED, text).whole() for _ in range(5)}
    load = [threads.submit(synthesizer.speak(PLAIN, CHAPTER[:2000]).whole) for _ in range(4)]
    assert alone == {synthesizer.speak(SEEDED, text).whole()}
    assert synthesizer.speak(SpeechRequest(seed=8), text).whole() not in alone
    assert len({future.result() for future in load}) == 1


class BatchingEngine(FakeEngine):
    max_batch = 2

    def __init__(self):
        super().__init__()
        self.batches = []

    def start(self, spec):
        job = super().start(spec)
        job.seeded = isinstance(spec, Speak) and spec.seed is not None
        return job

    def step(self, jobs):
        self.batches.append([job.seeded for job in jobs])
        return super().step(jobs)


def test_jobs_are_batched_up_to_the_engines_limit_unless_seeded(serve):
    synthesizer = serve(engine=BatchingEngine(), background_work=False)
    text = "One two three four five six."
    alone = synthesizer.speak(PLAIN, text).whole()
    synthesizer.engine.gate.close()
    speeches = [synthesizer.speak(request, text) for request in [PLAIN] * 3 + [SEEDED] * 2]
    synthesizer.engine.gate.open()
    assert [speech.whole() == alone for speech in speeches] == [True] * 3 + [False] * 2
    assert set(map(tuple, synthesizer.engine.batches)) == {(False,), (False, False), (True,)}

"""One socket for a conversation. Each test runs on the blocking client and on the async one."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import sonorant_client as sc
from sonorant.api.fish.live.session import LiveSession
from tests.support.fakes import DEADLINE, fake_synthesizer, wait_until
from tests.support.serving import make_server

LONG = "One two three four five six seven eight."
OPTIONS = {"format": "pcm", "seed": 1}


class Threaded:
    """An `AsyncLiveSession` behind the blocking one's methods, its loop on another thread."""

    def __init__(self, session, loop):
        self._session, self._loop = session, loop

    def wait(self, awaitable):
        async def result():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(result(), self._loop).result(DEADLINE)

    def speak(self, *arguments, **options):
        return self._iterate(self._session.speak(*arguments, **options))

    def speak_with_timestamps(self, *arguments, **options):
        return self._iterate(self._session.speak_with_timestamps(*arguments, **options))

    def cancel(self):
        self.wait(self._session.cancel())

    def _iterate(self, generator):
        try:
            while (item := self.wait(anext(generator, None))) is not None:
                yield item
        finally:
            self.wait(generator.aclose())


@contextmanager
def blocking_session(url):
    with sc.Client(url, "") as client, client.live_session() as session:
        yield session


@contextmanager
def async_session(url):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    session = sc.AsyncClient(url, "").live_session()
    threaded = Threaded(session, loop)
    try:
        threaded.wait(session.__aenter__())
        yield threaded
        threaded.wait(session.__aexit__())
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def synthesizer(tmp_path_factory):
    with fake_synthesizer(tmp_path_factory.mktemp("voices")) as synthesizer:
        yield synthesizer


@pytest.fixture(scope="module")
def url(synthesizer):
    with make_server(synthesizer) as server:
        yield server.url


@pytest.fixture(scope="module")
def reply(url):
    with sc.Client(url, "") as client:
        return client.tts("Yes?", **OPTIONS)


@pytest.fixture(params=[blocking_session, async_session])
def open_session(request):
    return request.param


@pytest.fixture
def session(url, open_session):
    with open_session(url) as session:
        yield session


@pytest.fixture
def held(synthesizer):
    """The model stops after two words of an utterance."""
    synthesizer.engine.free_blocks = 2
    synthesizer.engine.gate.close()
    yield synthesizer.engine.gate
    synthesizer.engine.gate.open()


def say(session):
    return b"".join(session.speak(["Yes?"], **OPTIONS))


def test_utterances_share_one_socket(synthesizer, open_session, reply):
    with (
        make_server(synthesizer, live_max_sockets=1) as server,
        open_session(server.url) as session,
    ):
        with pytest.raises(sc.Unavailable), sc.Client(server.url, max_retries=0).live_session():
            pass
        assert [say(session), say(session)] == [reply, reply]


def test_cancel_ends_a_generator_that_is_waiting_elsewhere(session, held, reply):
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(list, session.speak([LONG], **OPTIONS))
        assert held.reached.wait(DEADLINE)
        session.cancel()
        assert len(b"".join(reading.result(DEADLINE))) <= 0.2 * 2 * 44_100
    held.open()
    assert say(session) == reply


def test_audio_that_has_already_come_is_dropped(session, synthesizer, reply):
    chunks = session.speak([LONG], **OPTIONS)
    next(chunks)
    wait_until(lambda: synthesizer.engine.utterances[-1].closed)
    session.cancel()
    assert list(chunks) == []
    assert say(session) == reply


def test_an_utterance_that_is_cancelled_before_it_is_read_is_never_sent(session, synthesizer):
    synthesizer.engine.utterances.clear()
    chunks = session.speak([LONG])
    session.cancel()
    assert list(chunks) == []
    say(session)
    assert synthesizer.engine.spoken == ["Yes?"]


@pytest.mark.parametrize("closed", [True, False])
def test_the_next_utterance_replaces_one_that_was_left(session, held, reply, closed):
    chunks = session.speak([LONG], **OPTIONS)
    next(chunks)
    if closed:
        chunks.close()
    held.open()
    assert say(session) == reply
    assert list(chunks) == []
    assert say(session) == reply


def test_words_and_g711(session):
    pieces = list(session.speak_with_timestamps(["Pay $3.", "50 now."], format="mulaw"))
    words = [word for piece in pieces for word in piece.words]
    assert words[1] == sc.TimedWord(text="$3.50", offset=4, start=0.1, end=0.2)
    assert sum(len(piece.audio) for piece in pieces) == pytest.approx(0.3 * 8000, abs=2)


def test_the_session_outlives_an_error_and_an_idle_timeout(
    synthesizer, open_session, reply, caplog
):
    caplog.set_level("INFO", "sonorant")
    with ExitStack() as stack:
        server = stack.enter_context(make_server(synthesizer, live_idle_timeout=0.3))
        session = stack.enter_context(open_session(server.url))
        with pytest.raises(sc.NotFound):
            list(session.speak(["Hi."], reference_id="nobody"))
        assert say(session) == reply
        wait_until(lambda: any("/v1/tts/live 101 " in line for line in caplog.messages))
        assert say(session) == reply


def test_a_start_that_crosses_an_idle_close_is_sent_again(url, open_session, reply, monkeypatch):
    handle, dropped = LiveSession._handle, []

    def close_as_the_first_start_arrives(self, message):
        if not dropped:
            dropped.append(self)
            self._closing.set()
        if self not in dropped:
            handle(self, message)

    monkeypatch.setattr(LiveSession, "_handle", close_as_the_first_start_arrives)
    with open_session(url) as session:
        assert say(session) == reply
    assert dropped

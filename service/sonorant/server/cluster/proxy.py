"""The front's stand-in for a `Synthesizer`, whose models are in replicas."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, cast

import ray

from sonorant.errors import Unavailable
from sonorant.scheduling.caller import FOREGROUND, Caller
from sonorant.server.cluster.application import Application, Call, Scaling
from sonorant.server.cluster.replica import Invocation, SpeechUpdate
from sonorant.settings import Settings
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.stream import SpeechStream
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.voices.ids import canonical
from sonorant.voices.references import content_key
from sonorant.voices.store import StoredVoice

Build = Callable[[Settings], Synthesizer]

_ANSWERED_HERE = (
    *("models", "settings", "memory"),
    *("built_in", "stock", "stored", "get", "update", "delete"),
)
"""What needs no model, and leads to no work on one."""


def connect(
    settings: Settings, scaling: Scaling, build: Build = Synthesizer.from_settings
) -> Synthesizer:
    """Join the running Ray cluster. Call it before `serve`, whose signal handlers replace Ray's."""
    local = build(settings)
    try:
        ray.init("auto", logging_level=logging.ERROR)
    except ConnectionError:
        raise Unavailable(
            "no Ray cluster was found: run `ray start` on this machine, or check RAY_ADDRESS"
        ) from None
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    # Replicas have their own cores and working folder, and no use for the keys.
    given = settings.model_dump(exclude_unset=True, exclude={"api_key", "keys"})
    lexicon = settings.lexicon and settings.lexicon.absolute()
    given |= {"voices": settings.voices.absolute(), "lexicon": lexicon}
    replicas = Application(lambda: build(Settings(**given)), settings, scaling)
    return cast(Synthesizer, _RemoteService(replicas, local))


class _Remote:
    """Forwards each method of `target`, which is never started, to a replica."""

    def __init__(self, replicas: Application, local: Synthesizer, target: str) -> None:
        self._replicas = replicas
        self._local = local
        self._target = target

    def __getattr__(self, name: str) -> Any:
        if name in _ANSWERED_HERE:
            return getattr(self._local.voices if self._target == "voices" else self._local, name)
        return partial(self._ask, name)

    def _ask(self, method: str, *args: Any, **kwargs: Any) -> Any:
        (answer,) = self._call(method, *args, **kwargs).items()
        return answer

    def _call(self, method: str, *args: Any, caller: Caller | None = None, **kwargs: Any) -> Call:
        invocation = Invocation(self._target, method, args, kwargs, caller.name if caller else None)
        return self._replicas.call(self._voice_key(*args[:1]), invocation, caller or FOREGROUND)

    def _voice_key(self, subject: object = None) -> bytes:
        """Of a method's first argument. Empty for the voices that every replica has."""
        if isinstance(subject, SpeechRequest):
            if not subject.voice_id:
                return content_key(subject.references) if subject.references else b""
            subject = subject.voice_id
        name = subject.id if isinstance(subject, StoredVoice) else subject
        if not isinstance(name, str) or any(v.name == name for v in self._local.voices.built_in()):
            return b""
        return canonical(name).encode(errors="surrogatepass")


class _RemoteService(_Remote):
    def __init__(self, replicas: Application, local: Synthesizer) -> None:
        super().__init__(replicas, local, "service")
        self.voices = _RemoteVoices(replicas, local, "voices")
        self.start, self.wait_until_ready = replicas.start, replicas.wait_until_ready
        self.health, self.close = replicas.health, replicas.close

    def speak(self, request: SpeechRequest, text: str, **kwargs: Any) -> SpeechStream:
        speech = _RemoteSpeech(self._call("speak", request, text, **kwargs))
        speech.start()
        return speech

    def open(self, request: SpeechRequest, **kwargs: Any) -> SpeechStream:
        return _RemoteSpeech(self._call("open", request, **kwargs))

    def chat(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from self._call("chat", *args, **kwargs).items()


class _RemoteVoices(_Remote):
    def refinement(self, voice: StoredVoice) -> Any:
        """Only the replica that is refining a voice knows how far it has come."""
        if voice.wants_refinement or voice.refine_unasked:
            return self._ask("refinement", voice)
        return self._local.voices.refinement(voice)


class _RemoteSpeech(SpeechStream):
    """A mirror of the stream that a replica makes and encodes."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._updates = call.items()
        self._is_started = False
        self.marks = []
        self._apply(next(self._updates))

    def start(self) -> None:
        if not self._is_started:
            self._apply(next(self._updates))
            self._is_started = True

    def chunks(self) -> Iterator[bytes]:
        with closing(self):
            yield from filter(None, map(self._apply, self._updates))

    def feed(self, text: str) -> None:
        self._call.invoke(Invocation("speech", "feed", (text,), {}))

    def flush(self, *, final: bool = False) -> None:
        self._call.invoke(Invocation("speech", "flush", (), {"final": final}))

    def close(self) -> None:
        self._call.close()

    def _apply(self, update: SpeechUpdate) -> bytes:
        self.marks += update.new_marks
        vars(self).update(update.state)
        return update.chunk

"""A front with two replicas of a fake engine, which writes down what it does.

python -m tests.cluster.fake_front       (settings come from the environment)
"""

import os
from dataclasses import replace

from sonorant.server import serve
from sonorant.settings import Settings
from tests.support.fakes import FAKE_MODEL, FakeAgent, FakeSynthesizer

REPLICAS, REQUESTS, QUEUE = 2, 4, 4
MAX_TEXT_LENGTH = 20_000
MODEL = replace(FAKE_MODEL, capabilities=(*FAKE_MODEL.capabilities, "codec", "chat"))


class JournallingEngine(FakeAgent):
    """Each utterance has a file, named by its seed: the process, then a dot a block, then `end`."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def _speak(self, spec):
        self._note(spec, f"{os.getpid()} ")
        try:
            yield from super()._speak(spec)
        finally:
            self._note(spec, "end")

    def _tone(self, utterance, word, seconds):
        self._note(utterance.spec, ".")
        return super()._tone(utterance, word, seconds)

    def _note(self, spec, text):
        with (self._folder / str(spec.seed)).open("a") as file:
            file.write(text)


def build(settings):
    return FakeSynthesizer(
        settings.voices,
        engine=JournallingEngine(settings.voices.parent),
        model=MODEL,
        max_text_length=MAX_TEXT_LENGTH,
    )


if __name__ == "__main__":
    from sonorant.server.cluster.application import Scaling
    from sonorant.server.cluster.proxy import connect

    settings = Settings(max_queue=QUEUE)
    scaling = Scaling("sonorant", REPLICAS, REPLICAS, cpus=0.5, gpus=0, requests=REQUESTS)
    serve(settings, connect(settings, scaling, build))

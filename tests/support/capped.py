"""The real launcher and settings, on fake models and under a cap on memory."""

import resource
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from sonorant.engines import catalogue
from sonorant.server import launch
from sonorant.settings import Settings
from tests.support.fakes import FAKE_MODEL, FakeEngine, FakeRecogniser

CAP_BYTES = 768 * 2**20
GREEDY_WORD = "gluttony"


class GreedyEngine(FakeEngine):
    """At one word, it asks for all the memory that the process may have."""

    def _tone(self, utterance, word, seconds):
        if GREEDY_WORD in word:
            np.empty(CAP_BYTES, np.uint8)
        return super()._tone(utterance, word, seconds)


def load(_options):
    return GreedyEngine()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    with (
        patch.object(catalogue, "MODELS", [replace(FAKE_MODEL, name="kokoro", module=__name__)]),
        patch.object(catalogue, "load_recogniser", lambda *_: FakeRecogniser()),
    ):
        launch.serve(Settings())

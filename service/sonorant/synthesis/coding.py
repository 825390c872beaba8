"""Audio to the model's codes and back, through the queue."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, cast

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.decode import decode
from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Audio, Codes, Decode, Encode, SpeechEngine
from sonorant.errors import InvalidInput, TooLarge
from sonorant.synthesis.queue import JobQueue, never

# For the clips of one request together. At Fish's frame rate, the last two are much the same.
MOST_CLIPS = 64
MOST_SECONDS = 600.0
MOST_FRAMES = 13_000


class Codec:
    def __init__(
        self, model: Model, queue: JobQueue, engine: Callable[[], SpeechEngine[Any]]
    ) -> None:
        self._model = model
        self._queue = queue
        self._engine = engine

    def encode(self, files: Sequence[bytes], abandoned: Callable[[], bool] = never) -> list[Codes]:
        self._model.require("codec", "turn audio into codes")
        _check_count(len(files))
        engine, encoded = self._engine(), []
        with self._queue.admit():
            for index, clip in enumerate(_clips(files)):
                spec = Encode(clip.resampled(engine.sample_rate))
                with _naming(index):
                    result = self._queue.run(engine, spec, abandoned=abandoned)
                encoded.append(cast(Codes, result.value))
        return encoded

    def decode(
        self, clips: Sequence[Codes], abandoned: Callable[[], bool] = never
    ) -> list[list[Samples]]:
        """Each clip's blocks of audio, at the engine's sample rate."""
        self._model.require("codec", "turn codes into audio")
        _check_count(len(clips))
        check_frames(clips)
        engine, decoded = self._engine(), []
        with self._queue.admit():
            for index, codes in enumerate(clips):
                events = self._queue.run_together(engine, [Decode(codes)], abandoned)
                with _naming(index), closing(events):
                    decoded.append([each.samples for _, each in events if isinstance(each, Audio)])
        return decoded


def check_frames(clips: Iterable[Codes]) -> None:
    if (frames := sum(codes.shape[1] for codes in clips)) > MOST_FRAMES:
        raise TooLarge(f"there are {frames} frames of codes, and the limit is {MOST_FRAMES}")


def _check_count(clips: int) -> None:
    if clips > MOST_CLIPS:
        raise TooLarge(f"there are {clips} clips, and the limit is {MOST_CLIPS}")


def _clips(files: Sequence[bytes]) -> list[Clip]:
    clips = []
    for index, file in enumerate(files):
        with _naming(index):
            clips.append(decode(file, max_seconds=MOST_SECONDS))
        if sum(clip.seconds for clip in clips) > MOST_SECONDS:
            raise TooLarge(f"the clips together are longer than the limit of {MOST_SECONDS:g} s")
    return clips


@contextmanager
def _naming(index: int) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"clip {index + 1}: {error}") from None

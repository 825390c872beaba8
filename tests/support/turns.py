"""Speech for live transcription, and OpenAI's SDK on the Realtime socket."""

import base64
from contextlib import contextmanager
from functools import cache

import openai

from sonorant.audio.encode import open_encoder
from sonorant.audio.pauses import deepest_pause
from sonorant.engines.reference_voices import read_reference
from tests.support.fakes import DEADLINE

RATE = 24_000
OPENING = "After the rain had stopped"


@cache
def opening(rate=RATE, format="pcm"):
    """The bare samples of a voice that says `OPENING`, in about a second and a half."""
    clip = read_reference("wren").clip.resampled(rate)
    encoder = open_encoder(format, rate, None)
    samples = clip.samples[: round(deepest_pause(clip, 1.2, 2.2) * rate)]
    return encoder.push(samples) + encoder.finish()


def silence(seconds, rate=RATE):
    return bytes(2 * round(seconds * rate))


class Realtime:
    """Events are read as the SDK's own types, and named by the last word of their `type`."""

    def __init__(self, connection):
        self.connection = connection
        self.created = self.receive()

    def receive(self):
        return self.connection.parse_event(self.connection._connection.recv(DEADLINE))

    def until(self, name):
        events = [self.receive()]
        while names(events)[-1] != name:
            events.append(self.receive())
        return events

    def configure(self, **settings):
        session = {"type": "transcription", "audio": {"input": settings}}
        self.connection.session.update(session=session)
        return self.until("updated")[-1].session.audio.input

    def append(self, audio, size=2_400):
        for start in range(0, len(audio), size):
            encoded = base64.b64encode(audio[start : start + size]).decode()
            self.connection.input_audio_buffer.append(audio=encoded)

    def commit(self):
        self.connection.input_audio_buffer.commit()


def names(events):
    return [event.type.rpartition(".")[2] for event in events]


@contextmanager
def realtime(url, key="key", **query):
    http = openai.DefaultHttpxClient(verify=False)  # Loading the root certificates is slow.
    with (
        openai.OpenAI(base_url=f"{url}/v1", api_key=key, http_client=http) as client,
        client.realtime.connect(
            extra_query={"intent": "transcription", **query},
            websocket_connection_options={"max_queue": None},
        ) as connection,
    ):
        yield Realtime(connection)

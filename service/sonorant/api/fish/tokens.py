"""Fish Speech's routes that deal in codec tokens: `/v1/vqgan` and `/v1/chat`.

The first turns audio into tokens and back. The second replies in text and speech, whole or
streamed, in JSON or msgpack.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from typing import Annotated, Any, cast

import numpy as np
import ormsgpack
from kui.wsgi import HttpResponse, JSONResponse, request

from sonorant.api.http import context
from sonorant.api.http.bodies import MSGPACK, Parsed, Request
from sonorant.api.http.errors import explain
from sonorant.api.http.responses import EVENT_STREAM, MsgpackResponse, event_line, stream_response
from sonorant.api.translation import sampling
from sonorant.engines.interface import Chat, Codes, Message, Part
from sonorant.scheduling.caller import Priority
from sonorant.synthesis.tokens import Ending, check_frames
from sonorant_client.schema import (
    ServeChatRequest,
    ServeMessage,
    ServeResponse,
    ServeStreamDelta,
    ServeStreamResponse,
    ServeTextPart,
    ServeVQGANDecodeRequest,
    ServeVQGANEncodeRequest,
    ServeVQPart,
)

_REPLY_BYTES_PER_FRAME = 2048 * 8
"""A frame's samples in float32, then in float16, then in msgpack."""

Replies = Iterable[tuple[int, Part | Ending]]
"""The events of all the samples, interleaved, each with its sample's number."""
Stats = Callable[..., dict[str, int | float | str]]


def _docs(description: str) -> dict[int, Any]:
    return {200: {"description": description, "content": {MSGPACK: {"schema": {"type": "object"}}}}}


def encode(
    body: Parsed[ServeVQGANEncodeRequest],
) -> Annotated[HttpResponse, _docs("`tokens`, indexed by clip, codebook and frame.")]:
    """Turn audio files into codec tokens"""
    encoded = context.service().encode(body.audios, caller=context.caller())
    return MsgpackResponse({"tokens": [codes.tolist() for codes in encoded]})


def decode(
    body: Parsed[ServeVQGANDecodeRequest],
) -> Annotated[HttpResponse, _docs("`audios`: bare mono float16 samples at 44,100 Hz.")]:
    """Turn codec tokens into audio"""
    clips = [np.array(codes, np.int64) for codes in body.tokens]
    service, caller = context.service(), context.caller()
    check_frames(clips)
    size = _REPLY_BYTES_PER_FRAME * sum(codes.shape[1] for codes in clips)
    request.exit_stack.enter_context(service.memory.bodies.claim(size, Priority.BULK, caller))
    decoded = service.decode(clips, caller=caller)
    audios = [b"".join(block.astype("<f2").tobytes() for block in blocks) for blocks in decoded]
    return MsgpackResponse({"audios": audios})


def chat(
    body: Parsed[ServeChatRequest],
) -> Annotated[HttpResponse, JSONResponse[200, {}, ServeResponse]]:
    """Reply to a conversation, in text and speech

    The reply is in the request's own encoding. A JSON stream is server-sent events; in a msgpack
    stream, each event follows its length in four little-endian bytes.
    """
    began = time.monotonic()
    started = context.service().chat(
        Chat(tuple(map(_message, body.messages)), sampling(body), body.seed),
        body.num_samples,
        body.early_stop_threshold,
        caller=context.caller(),
    )
    request.exit_stack.enter_context(closing(started))
    # Wait for the first part, so that a failure before it gets an error status.
    replies = chain([next(started)], started)
    first = _milliseconds_since(began)

    def stats(**more: str) -> dict[str, int | float | str]:
        return {"time_to_first_token": first, "total_time": _milliseconds_since(began), **more}

    binary = cast(Request, request).media_type() == MSGPACK
    if not body.streaming:
        whole = _whole(replies, body.num_samples, stats).model_dump()
        return MsgpackResponse(whole) if binary else JSONResponse(whole)
    events = (event.model_dump() for event in _events(replies, body.num_samples, stats))
    framed = map(_length_prefixed if binary else event_line, events)
    return stream_response(framed, EVENT_STREAM, {})


def _message(message: ServeMessage) -> Message:
    parts = (
        part.text if isinstance(part, ServeTextPart) else np.array(part.codes, np.int64)
        for part in message.parts
    )
    return Message(message.role, tuple(parts))


def _whole(replies: Replies, samples: int, stats: Stats) -> ServeResponse:
    contents: list[list[str | Codes]] = [[] for _ in range(samples)]
    endings = [""] * samples
    for sample, event in replies:
        if isinstance(event, Part):
            contents[sample].append(event.content)
        else:
            endings[sample] = event.reason
    messages = [ServeMessage(role="assistant", parts=list(_joined(each))) for each in contents]
    return ServeResponse(messages=messages, stats=stats(ended_by=",".join(endings)))


def _joined(contents: list[Any]) -> Iterator[ServeTextPart | ServeVQPart]:
    """Merge each run of text, and each run of codes, into one part."""
    for kind, group in groupby(contents, type):
        run = list(group)
        yield _wire_part("".join(run) if kind is str else np.concatenate(run, axis=1))


def _events(replies: Replies, samples: int, stats: Stats) -> Iterator[ServeStreamResponse]:
    unfinished = list(range(samples))
    for sample in unfinished:
        yield ServeStreamResponse(sample_id=sample, delta=ServeStreamDelta(role="assistant"))
    try:
        for sample, event in replies:
            if isinstance(event, Part):
                delta = ServeStreamDelta(part=_wire_part(event.content))
                yield ServeStreamResponse(sample_id=sample, delta=delta)
            else:
                unfinished.remove(sample)
                # Fish's clients reject any other reason, so the finer one goes in the stats.
                ended = stats(ended_by=event.reason)
                yield ServeStreamResponse(sample_id=sample, finish_reason="stop", stats=ended)
    except Exception as error:
        status, cause = explain(error)
        context.peer().failed(status)
        failed = stats(error=cause)
        for sample in unfinished:
            yield ServeStreamResponse(sample_id=sample, finish_reason="error", stats=failed)


def _wire_part(content: str | Codes) -> ServeTextPart | ServeVQPart:
    if isinstance(content, str):
        return ServeTextPart(text=content)
    return ServeVQPart(codes=content.tolist())


def _length_prefixed(event: dict[str, Any]) -> bytes:
    packed = ormsgpack.packb(event)
    return len(packed).to_bytes(4, "little") + packed


def _milliseconds_since(moment: float) -> float:
    return round((time.monotonic() - moment) * 1000, 1)

"""`/v1/asr`, in the shape of Fish's hosted API and in that of its self-hosted server."""

from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from baize.datastructures import UploadFile
from kui.wsgi import HttpResponse, JSONResponse
from pydantic import field_validator

from sonorant.api.http import context
from sonorant.api.http.bodies import Parsed
from sonorant.api.http.responses import MsgpackResponse
from sonorant.api.translation import bare_audio, transcription
from sonorant.audio.clip import Clip
from sonorant.errors import InvalidInput
from sonorant.synthesis import recogniser
from sonorant.synthesis.tokens import check_count
from sonorant_client.schema import ServeASRRequest, Transcription

_HUGE_GAP_SECONDS = 4.0


class Recognition(ServeASRRequest):
    """`audio` may also be the file of a multipart form."""

    @field_validator("audio", mode="before")
    @classmethod
    def _read_upload(cls, audio: object) -> object:
        return audio.read() if isinstance(audio, UploadFile) else audio


def asr(body: Parsed[Recognition]) -> Annotated[HttpResponse, JSONResponse[200, {}, Transcription]]:
    """Transcribe speech

    One file in `audio` is answered in JSON. A batch in `audios` is answered in msgpack, with a
    `text`, a `duration` in milliseconds and `huge_gap` for each of its `transcriptions`.
    """
    if body.audio is not None and body.audios is None:
        result = transcription(_transcribe(body.audio, body))
        if body.ignore_timestamps:
            result.segments = []
        return JSONResponse(result.model_dump(exclude=None if body.word_timestamps else {"words"}))
    if body.audios is not None and body.audio is None:
        clips = _clips(body.audios, body.sample_rate)
        entries = [_batch_entry(_transcribe(clip, body)) for clip in clips]
        return MsgpackResponse({"transcriptions": entries})
    raise InvalidInput("send either `audio`, a whole file, or `audios`, a list of float16 clips")


def _transcribe(audio: bytes | Clip, body: Recognition) -> recogniser.Transcription:
    rate = body.sample_rate if "sample_rate" in body.model_fields_set else None
    options = recogniser.TranscriptionOptions(
        body.language, body.prompt, body.word_timestamps, bare=bare_audio(body.audio_format, rate)
    )
    return context.service().transcribe(audio, options, caller=context.caller())


def _clips(audios: list[bytes], sample_rate: int) -> list[Clip]:
    check_count(len(audios))
    clips = []
    for index, audio in enumerate(audios):
        samples = np.frombuffer(audio, "<f2", len(audio) // 2).astype(np.float32)
        if len(audio) % 2 or audio.startswith(b"RIFF") or not np.isfinite(samples).all():
            raise InvalidInput(
                f"audios.{index} is not bare float16 samples; a whole file goes in `audio`"
            )
        clips.append(Clip(samples / np.abs(samples).max(initial=1.0), sample_rate))
    return clips


def _batch_entry(result: recogniser.Transcription) -> dict[str, Any]:
    pauses = (after.start - before.end for before, after in pairwise(result.transcript.phrases))
    return {
        "text": result.transcript.text,
        "duration": result.seconds * 1000,
        "huge_gap": any(pause > _HUGE_GAP_SECONDS for pause in pauses),
    }

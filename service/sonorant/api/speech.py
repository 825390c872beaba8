"""What the API families that speak have in common: from a wire request to an audio response."""

from dataclasses import replace
from itertools import chain
from typing import Any

from kui.wsgi import HttpResponse, StreamResponse, request

from sonorant.api import context
from sonorant.api.whole import whole_audio
from sonorant.engines.interface import Sampling
from sonorant.synthesis.request import ReferenceAudio, SpeechRequest
from sonorant.synthesis.speech import Speech
from sonorant_client.schema import ServeChatRequest, ServeTTSRequest


def speech_request(body: ServeTTSRequest) -> SpeechRequest:
    return SpeechRequest(
        voice_id=body.reference_id,
        references=tuple(
            ReferenceAudio(reference.audio, reference.text)
            for reference in body.references
            if reference.audio
        ),
        language=body.language,
        normalize=body.normalize,
        seed=body.seed,
        instructions=body.instructions or "",
        sampling=replace(
            sampling(body),
            top_k=body.top_k,
            ras_win_len=body.ras_win_len,
            ras_win_max_num_repeat=body.ras_win_max_num_repeat,
        ),
        speed=body.prosody.speed,
        volume_db=body.prosody.volume,
        format=body.format,
        sample_rate=body.sample_rate,
        bitrate={"mp3": body.mp3_bitrate, "opus": body.opus_bitrate}.get(body.format),
    )


def sampling(body: ServeTTSRequest | ServeChatRequest) -> Sampling:
    most = body.max_new_tokens and max(0, body.max_new_tokens)  # some clients say "no limit" as -1
    return Sampling(body.temperature, body.top_p, body.repetition_penalty, most)


def speak(how: SpeechRequest, text: str) -> Speech:
    """Start speech that ends with the current response, or when the client hangs up."""
    speech = context.synthesizer().speak(how, text, abandoned=context.peer().gone)
    request.exit_stack.enter_context(speech)
    return speech


def audio_response(how: SpeechRequest, text: str, *, stream: bool) -> HttpResponse:
    """Speak `text` into a response.

    The first audio is awaited here, while a failure can still become an error reply.
    """
    speech = speak(how, text)
    headers = {"Content-Disposition": f"attachment; filename=audio.{how.format}"}
    if not stream:
        blocks, size = whole_audio(speech, how, text)
        headers["Content-Length"] = str(size)
        return StreamResponse(blocks, 200, headers, speech.media_type)
    headers["X-Accel-Buffering"] = "no"  # or nginx holds the first audio back
    chunks = speech.chunks()
    return StreamResponse(chain([next(chunks, b"")], chunks), 200, headers, speech.media_type)


def audio_docs() -> dict[int, Any]:
    """For the return annotation of a view that answers with audio."""
    audio = {"audio/*": {"schema": {"type": "string", "format": "binary"}}}
    return {200: {"description": "The audio, in the format asked for.", "content": audio}}

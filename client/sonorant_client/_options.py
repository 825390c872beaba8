"""From a text and keyword options to a request."""

from collections.abc import Sequence
from typing import Any, TypedDict

from sonorant_client.schema import AudioFormat, Prosody, ServeReferenceAudio, ServeTTSRequest


class SpeechOptions(TypedDict, total=False):
    """The fields of `ServeTTSRequest` and of its `Prosody`, as keywords."""

    references: Sequence[ServeReferenceAudio]
    reference_id: str | None
    refine: bool
    language: str | None
    normalize: bool
    speed: float
    volume: float
    seed: int | None
    format: AudioFormat
    sample_rate: int
    mp3_bitrate: int | None
    opus_bitrate: int | None
    instructions: str | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    repetition_penalty: float | None
    ras_win_len: int | None
    ras_win_max_num_repeat: int | None
    max_new_tokens: int | None


class Flush:
    """Among the pieces of a live text: speak what has come so far, without waiting for more."""


def build_request(
    text: str | ServeTTSRequest, options: SpeechOptions, *, streaming: bool
) -> ServeTTSRequest:
    # The schema ignores unknown fields, which would hide a misspelt keyword.
    if unknown := sorted(options.keys() - SpeechOptions.__optional_keys__):
        raise TypeError(f"unknown option: {', '.join(unknown)}")
    base = ServeTTSRequest(text=text) if isinstance(text, str) else text
    fields: dict[str, Any] = {**base.model_dump(exclude_unset=True), **options}
    prosody = {name: fields.pop(name) for name in Prosody.model_fields if name in fields}
    fields["prosody"] = fields.get("prosody", {}) | prosody
    return ServeTTSRequest.model_validate(fields | {"streaming": streaming})


def wire_fields(request: ServeTTSRequest) -> dict[str, Any]:
    """What is sent of a request. A sample rate that nobody chose is left to the server."""
    return request.model_dump(exclude_none=True, exclude={"sample_rate"} - request.model_fields_set)

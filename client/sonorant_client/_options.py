"""From a text and keyword options to a request."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from os import PathLike
from typing import Any, TypedDict

from sonorant_client._audio import Audio, read_audio
from sonorant_client.schema import AudioFormat, Prosody, ServeReferenceAudio, ServeTTSRequest

Reference = Audio | tuple[Audio, str] | ServeReferenceAudio
"""A recording of the voice to speak in, alone or with its transcript."""


class SpeechOptions(TypedDict, total=False):
    """The fields of `ServeTTSRequest` and of its `Prosody`, as keywords."""

    model: str | None
    references: Sequence[Reference]
    reference_id: str | None
    refine: bool | None
    language: str | None
    normalize: bool
    speed: float
    volume: float
    pitch: float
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
    refuse_unknown(options, SpeechOptions.__optional_keys__)
    base = ServeTTSRequest(text=text) if isinstance(text, str) else text
    fields: dict[str, Any] = {**base.model_dump(exclude_unset=True), **options}
    if references := fields.get("references"):
        fields["references"] = list(map(_reference, listed(references)))
    prosody = {name: fields.pop(name) for name in Prosody.model_fields if name in fields}
    fields["prosody"] = fields.get("prosody", {}) | prosody
    return ServeTTSRequest.model_validate(fields | {"streaming": streaming})


def wire_fields(request: ServeTTSRequest) -> dict[str, Any]:
    """What is sent of a request. A sample rate that nobody chose is left to the server."""
    return request.model_dump(exclude_none=True, exclude={"sample_rate"} - request.model_fields_set)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """Raise a `TypeError` for keywords that are not known, with the nearest that is."""
    if unknown := sorted(set(given) - set(known)):
        nearest = get_close_matches(unknown[0], known, n=1)
        if unknown[0] in ("voice", "voice_id") and "reference_id" in known:
            nearest = ["reference_id"]  # Fish's name for it, which no spelling would find
        hint = f". Did you mean {nearest[0]}?" if nearest else ""
        raise TypeError(f"unknown option: {', '.join(unknown)}{hint}")


def listed(references: Any) -> Iterable[Any]:
    """A lone path or file counts as a list of one, and not as its characters or lines."""
    is_one = isinstance(
        references, str | bytes | bytearray | memoryview | PathLike | ServeReferenceAudio
    )
    return [references] if is_one or hasattr(references, "read") else references


def _reference(reference: Any) -> object:
    if isinstance(reference, ServeReferenceAudio | Mapping):
        return reference
    audio, text = reference if isinstance(reference, tuple) else (reference, "")
    return ServeReferenceAudio(audio=read_audio(audio), text=text)

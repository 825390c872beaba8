"""Fish Speech's `/v1/references` routes, and our own for refinement and recordings."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain, repeat
from typing import Annotated, Any

from kui.wsgi import HttpResponse, JSONResponse, PlainTextResponse, Query, UploadFile, request
from pydantic import BaseModel

from sonorant.api.http import context
from sonorant.api.http.bodies import JSON, Parsed
from sonorant.api.http.errors import error_body, explain
from sonorant.api.http.forms import Repeated
from sonorant.api.http.responses import AUDIO_DOCS, MsgpackResponse, warning_header
from sonorant.errors import InvalidInput, UnknownVoice, VoiceExists
from sonorant.voices.ids import quoted
from sonorant.voices.store import Recording, StoredVoice
from sonorant_client.schema import VoiceState


class NewReference(BaseModel, use_attribute_docstrings=True):
    id: str
    """In any script."""
    audio: Annotated[list[UploadFile], Repeated]
    """One recording of the speaker, or several."""
    text: Annotated[list[str], Repeated] = []
    """What each recording says. If empty, the server transcribes it."""
    refine: bool | None = None
    """Fit the voice more closely in the background, as is usual. `false` keeps it instant."""
    append: bool = False
    """Add the recordings to the stored voice with this id."""
    replace: bool = False
    """Take the place of the built-in or stock voice with this id, for every client."""


class ReferenceId(BaseModel):
    reference_id: str


class Renaming(BaseModel):
    old_reference_id: str
    new_reference_id: str
    replace: bool = False


def _docs(*own: str) -> dict[int, Any]:
    fields = ", ".join(("success", "message", *own))
    return {200: {"description": f"In msgpack, or JSON on request: {fields}."}}


def add(
    body: Parsed[NewReference],
) -> Annotated[HttpResponse, _docs("reference_id", "transcripts", "warnings")]:
    """Store a voice, or add recordings to one

    It can speak at once, as a `reference_id`.
    """

    def store() -> dict[str, Any]:
        voices, recordings = context.service().voices, paired(body.audio, body.text)
        add = voices.append if body.append else partial(voices.add, shadow=body.replace)
        added = add(body.id, recordings, refine=body.refine, caller=context.caller())
        message = f"added {'to ' if body.append else ''}voice {quoted(added.id)}"
        return _with_warnings(message, added.warnings) | {"transcripts": added.transcripts}

    return _apply(store, reference_id=body.id)


def paired(files: Sequence[UploadFile], texts: Sequence[str]) -> list[Recording]:
    if any(texts) and len(texts) != len(files):
        raise InvalidInput(
            f"there are {len(files)} recordings and {len(texts)} texts: "
            "give one text for each recording, or none"
        )
    return list(map(Recording, (file.read() for file in files), chain(texts, repeat(""))))


def audio(reference_id: Annotated[str, Query()]) -> Annotated[HttpResponse, {200: AUDIO_DOCS}]:
    """Hear a stored voice's recordings

    They come one after another in one WAV file, without the tags of the files that were stored.
    """
    wav = context.service().voices.as_wav(reference_id, caller=context.caller())
    # Without the last, a stranger's page could play it from a server that has no key.
    headers = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
    return PlainTextResponse(wav, 200, headers, "audio/wav")


def list_ids() -> Annotated[HttpResponse, _docs("reference_ids")]:
    """List the stored voices"""
    voices = context.service().voices.stored()
    fields = _with_warnings(f"{len(voices)} stored", [v.problem for v in voices if v.problem])
    return _reply({"success": True, **fields, "reference_ids": [voice.id for voice in voices]})


def delete(body: Parsed[ReferenceId]) -> Annotated[HttpResponse, _docs("reference_id", "warnings")]:
    """Delete a stored voice"""

    def remove() -> dict[str, Any]:
        warnings = context.service().voices.delete(_require_id(body.reference_id))
        return _with_warnings(f"deleted voice {quoted(body.reference_id)}", warnings)

    return _apply(remove, **body.model_dump())


def update(
    body: Parsed[Renaming],
) -> Annotated[HttpResponse, _docs("old_reference_id", "new_reference_id")]:
    """Rename a stored voice"""

    def rename() -> dict[str, Any]:
        old, new = _require_id(body.old_reference_id), body.new_reference_id
        context.service().voices.rename(old, new, shadow=body.replace)
        return {"message": f"renamed voice {quoted(old)} to {quoted(new)}"}

    return _apply(rename, **body.model_dump(exclude={"replace"}))


def refine(body: Parsed[ReferenceId]) -> Annotated[HttpResponse, JSONResponse[202, {}, VoiceState]]:
    """Start refining a stored voice

    This runs in the time that speech leaves free. The voice speaks meanwhile.
    """
    return JSONResponse(_state_of(context.service().voices.refine(body.reference_id)), 202)


def state(
    reference_id: Annotated[str, Query()],
) -> Annotated[HttpResponse, JSONResponse[200, {}, VoiceState]]:
    """See how far a voice's refinement has come"""
    return JSONResponse(_state_of(context.service().voices.get(reference_id)))


def _state_of(voice: StoredVoice) -> dict[str, Any]:
    return {"reference_id": voice.id, **asdict(context.service().voices.refinement(voice))}


def _require_id(voice_id: str) -> str:
    if not voice_id:
        raise InvalidInput("the voice id is empty")
    return voice_id


def _with_warnings(message: str, warnings: Sequence[str]) -> dict[str, Any]:
    """They are in the message too, because Fish's clients show nothing else."""
    fields = {"message": "; ".join([message, *warnings])}
    return {**fields, "warnings": list(warnings)} if warnings else fields


def _apply(change: Callable[[], dict[str, Any]], **ids: str) -> HttpResponse:
    """Make a change and reply with the fields that it returns.

    Fish's clients parse a refusal as they parse a success, so a refusal has the fields of both.
    """
    echoed = {name: text.encode(errors="replace").decode() for name, text in ids.items()}
    try:
        return _reply({"success": True, **change(), **echoed})
    except (InvalidInput, UnknownVoice, VoiceExists) as error:
        status, message = explain(error)
        return _reply({"success": False, **error_body(status, message), **echoed}, status)


def _reply(content: dict[str, Any], status: int = 200) -> HttpResponse:
    headers = {"Vary": "Accept"} | warning_header(content.get("warnings", ()))
    return (JSONResponse if _wants_json() else MsgpackResponse)(content, status, headers)


def _wants_json() -> bool:
    if (wanted := request.query_params.get("format", "").lower()) in ("json", "msgpack"):
        return wanted == "json"
    accepted = request.headers.get("accept", "").lower()
    return JSON in accepted and "msgpack" not in accepted

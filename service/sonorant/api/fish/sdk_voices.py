"""The `/model` routes, by which Fish's SDKs manage voices."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import uuid4

from kui.wsgi import HttpResponse, JSONResponse, Path, Query, UploadFile
from pydantic import BaseModel, Field

from sonorant.api.fish.references import paired
from sonorant.api.http import context
from sonorant.api.http.bodies import Parsed
from sonorant.api.http.forms import Repeated
from sonorant.api.http.responses import warning_header
from sonorant.errors import UnknownVoice
from sonorant.voices.folder import Visibility
from sonorant.voices.ids import caseless
from sonorant.voices.store import Details, StoredVoice

_Title = Annotated[str, Field(max_length=1_000)]
_Description = Annotated[str, Field(max_length=10_000)]
_Tags = Annotated[tuple[_Title, ...], Field(max_length=100), Repeated]
_VOICE = {"description": "The voice, with its id in `_id`."}


class NewVoice(BaseModel, use_attribute_docstrings=True):
    title: _Title
    voices: Annotated[list[UploadFile], Repeated]
    """Recordings of one speaker, as the files of a multipart form."""
    texts: Annotated[list[str], Repeated] = []
    """What each recording says. If left out, the server transcribes them."""
    description: _Description = ""
    tags: _Tags = ()
    visibility: Visibility = "private"
    """Kept as a label: every client of the server sees every voice."""
    train_mode: Literal["fast", "full"] = "fast"
    """`full` starts refinement even on a server that does not refine voices unasked."""


class Changes(BaseModel):
    title: _Title | None = None
    description: _Description | None = None
    tags: _Tags | None = None
    visibility: Visibility | None = None


def search(
    title: Annotated[str, Query("", description="Part of a title or an id, in any case.")],
    tag: Annotated[list[str] | str, Query([], description="Only voices with one of these tags.")],
    sort_by: Annotated[str, Query("", description="`created_at` for newest first; else by title.")],
    page_size: Annotated[int, Query(10, ge=1)],
    page_number: Annotated[int, Query(1, ge=1)],
) -> Annotated[HttpResponse, {200: {"description": "The `total`, and one page of `items`."}}]:
    """List or search the stored voices"""
    wanted = caseless(title.strip())
    tags = {tag} if isinstance(tag, str) else set(tag)
    found = [
        voice
        for voice in context.service().voices.stored()
        if any(wanted in name for name in _names(voice))
        and (not tags or tags & set(voice.details.tags))
    ]
    if sort_by == "created_at":
        found.sort(key=lambda voice: voice.created, reverse=True)
    else:
        found.sort(key=_names)
    # Exact matches go first: AstrBot selects a voice by searching, and takes the first result.
    found.sort(key=lambda voice: wanted not in _names(voice))
    if wanted and not found and not tags:
        items = _built_in(wanted)
        return JSONResponse({"total": len(items), "items": items if page_number == 1 else []})
    page = found[(page_number - 1) * page_size :][:page_size]
    return JSONResponse({"total": len(found), "items": [_entity(voice) for voice in page]})


def create(body: Parsed[NewVoice]) -> Annotated[HttpResponse, {201: _VOICE}]:
    """Store a voice under a new id"""
    voice = context.service().voices.add(
        uuid4().hex,
        paired(body.voices, body.texts),
        Details(body.title, body.description, body.tags, body.visibility),
        refine=True if body.train_mode == "full" else None,
        caller=context.caller(),
    )
    warnings = {"warnings": voice.warnings} if voice.warnings else {}
    return JSONResponse(_entity(voice) | warnings, 201, warning_header(voice.warnings))


def read(voice_id: Annotated[str, Path()]) -> Annotated[HttpResponse, {200: _VOICE}]:
    """Describe a voice"""
    try:
        return JSONResponse(_entity(context.service().voices.get(voice_id)))
    except UnknownVoice:
        if found := _built_in(voice_id):
            return JSONResponse(found[0])
        raise


def update(
    voice_id: Annotated[str, Path()], body: Parsed[Changes]
) -> Annotated[HttpResponse, {200: _VOICE}]:
    """Change a stored voice's title, description, tags or visibility"""
    voices = context.service().voices
    details = replace(voices.get(voice_id).details, **body.model_dump(exclude_none=True))
    return JSONResponse(_entity(voices.update(voice_id, details)))


def delete(
    voice_id: Annotated[str, Path()],
) -> Annotated[HttpResponse, {204: {"description": "The voice is gone."}}]:
    """Delete a stored voice"""
    return HttpResponse(204, warning_header(context.service().voices.delete(voice_id)))


def _title(voice: StoredVoice) -> str:
    return voice.details.title or voice.id


def _names(voice: StoredVoice) -> tuple[str, str]:
    return caseless(_title(voice)), caseless(voice.id)


def _built_in(name: str) -> list[dict[str, Any]]:
    """The built-in voice of that name, if any, described as a stored one."""
    epoch = datetime.fromtimestamp(0, UTC)
    return [
        _entity(
            StoredVoice(name, epoch, epoch, details=Details("", voice.description, (), "public"))
        )
        | {"languages": [voice.language] if voice.language else []}
        for voice in context.service().voices.built_in()
        if voice.name == name
    ]


def _entity(voice: StoredVoice) -> dict[str, Any]:
    """A voice as Fish's SDKs know it. The older SDK requires every one of these fields."""
    return {
        "_id": voice.id,
        "type": "tts",
        "title": _title(voice),
        "description": voice.problem or voice.details.description,
        "tags": voice.details.tags,
        "visibility": voice.details.visibility,
        # Clients wait for `trained` before they speak, and refinement need not hold them up.
        "state": "failed" if voice.problem else "trained",
        "train_mode": "full" if voice.styles or voice.wants_refinement else "fast",
        "samples": [
            {"title": file.path.name, "text": file.text, "task_id": "", "audio": ""}
            for file in voice.files
        ],
        "created_at": voice.created.isoformat(),
        "updated_at": voice.updated.isoformat(),
        "author": {"_id": "sonorant", "nickname": "Sonorant", "avatar": ""},
        "cover_image": "",
        "languages": [],
        "lock_visibility": False,
        **dict.fromkeys(("like_count", "mark_count", "shared_count", "task_count"), 0),
    }

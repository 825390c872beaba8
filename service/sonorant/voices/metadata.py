"""`voice.json`: the details and refined styles kept beside a voice's recordings."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, field_validator
from pydantic_core import from_json

from sonorant.engines.interface import VoiceData
from sonorant.errors import InvalidInput
from sonorant.text.files import decode_text

FILE_NAME = "voice.json"
VERSION = 1

Visibility = Literal["public", "unlist", "private"]


@dataclass(frozen=True)
class Details:
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    visibility: Visibility = "private"


class Style(BaseModel):
    model_config = ConfigDict(extra="allow")

    fitted_to: str
    """The digest of the recordings."""
    arrays: dict[str, JsonValue]

    @field_validator("arrays")
    @classmethod
    def _hold_numbers(cls, arrays: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name, values in arrays.items():
            array = np.array(values)
            if array.dtype.kind not in "if" or not (abs(array) <= np.finfo(np.float32).max).all():
                raise ValueError(f"{name!r} is not an array of finite numbers")
        return arrays

    @classmethod
    def of(cls, data: VoiceData, fitted_to: str) -> Self:
        try:
            return cls(fitted_to=fitted_to, arrays={k: v.tolist() for k, v in data.items()})
        except ValidationError as error:
            raise InvalidInput(f"the style cannot be stored: {_first_fault(error)}") from None

    def data(self) -> VoiceData:
        return {name: np.array(values, dtype=np.float32) for name, values in self.arrays.items()}


class Metadata(BaseModel):
    """Keys that this release does not know are carried along, for the release that does."""

    model_config = ConfigDict(extra="allow", validate_assignment=True)

    version: int = VERSION
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    visibility: Visibility = "private"
    wants_refinement: bool = False
    styles: dict[str, Style] = {}

    @property
    def details(self) -> Details:
        return Details(self.title, self.description, self.tags, self.visibility)

    def describe(self, details: Details) -> None:
        try:
            for name, value in asdict(details).items():
                setattr(self, name, value)
        except ValidationError as error:
            raise InvalidInput(_first_fault(error)) from None

    def encode(self) -> bytes:
        try:
            return json.dumps(self.model_dump(), ensure_ascii=False, indent=2).encode() + b"\n"
        except UnicodeEncodeError:
            raise InvalidInput("the voice's details are not valid Unicode") from None


def read_metadata(path: Path) -> Metadata:
    """Raises `InvalidInput` for a file that must be neither trusted nor overwritten."""
    try:
        document = from_json(decode_text(path.read_bytes()))
    except (InvalidInput, ValueError) as error:
        raise InvalidInput(f"{FILE_NAME} is not valid JSON: {error}") from None
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InvalidInput(f'{FILE_NAME} must be an object with "version": {VERSION}')
    if version > VERSION:
        raise InvalidInput(
            f"{FILE_NAME} has version {version} and this release reads {VERSION}: upgrade Sonorant"
        )
    try:
        return Metadata.model_validate(document)
    except ValidationError as error:
        raise InvalidInput(f"{FILE_NAME} has a bad {_first_fault(error)}") from None


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"

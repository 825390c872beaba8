"""Every setting of the server. Each is also an environment variable: `SONORANT_` and its name."""

import ipaddress
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from sonorant.engines.interface import Precision, Quantization
from sonorant.engines.machine import usable_cores

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^\s:/\[\]]+)):(?P<port>[0-9]{1,5})")
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^\s/*?#]+")
_KEY = re.compile(r"[!-~]+")
_MIB = 2**20


def _split_at_commas(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [item for text in value for item in _split_at_commas(str(text))]
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


_List = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_at_commas)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _host_and_port(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or int(match["port"]) > 65_535:
        raise ValueError(f"{address!r} is not an address like 127.0.0.1:8080 or [::1]:8080")
    return match["ipv6"] or match["name"], int(match["port"])


class Settings(BaseSettings):
    """Times are in seconds. docs/server.md describes each setting."""

    model_config = SettingsConfigDict(
        env_prefix="SONORANT_",
        env_ignore_empty=True,
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,  # a rejected key must not be printed
    )

    listen: str = "127.0.0.1:8080"
    api_key: _List = Field(default=(), repr=False)
    """Each of these lets a client in as an admin."""
    keys: Path | None = None
    """A file of named keys, each with a role."""
    allow_no_key: bool = False
    """Listen beyond loopback although no key is set."""
    cors_origins: _List = ()
    wyoming: str | None = None
    """Where to serve Home Assistant's protocol, as `HOST:PORT`."""
    wyoming_allow_anyone: bool = False
    """Serve Wyoming beyond loopback, although that protocol has no keys."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    model: _List = Field(default=("kokoro",), min_length=1)
    """The first is the default."""
    device: str = "auto"
    precision: Precision = "auto"
    quantize: Quantization = "none"
    compile: bool = True
    threads: PositiveInt = Field(default_factory=usable_cores, le=1024)
    workers: PositiveInt = Field(default_factory=lambda given: given["threads"], le=1024)
    """How many jobs may be stepped side by side."""
    asr_model: str = "openai/whisper-base"
    voices: Path = Path("references")
    fallback_voice: str | None = None
    lexicon: Path | None = None
    refine_voices: bool = True
    """Refine stored voices, and references that come again, unless a request says not to."""
    refinement_cache: Path | None = None
    """None is a folder beside the converted weights."""
    refinement_cache_bytes: NonNegativeInt = 256 * _MIB
    """0 keeps nothing on disk."""

    max_text_length: NonNegativeInt = 200_000
    """In characters; 0 is no limit."""
    max_queue: PositiveInt = Field(default_factory=lambda given: max(32, 16 * given["workers"]))
    """Requests of one priority, running or waiting."""
    max_wait: NonNegativeFloat = 0.0
    """For room to start, when the model is at capacity; 0 is no limit."""
    memory_bytes: PositiveInt | None = None
    """For all that is held beside the default model. None follows the machine."""
    max_references: PositiveInt = 32
    max_reference_seconds: PositiveFloat = 600.0
    """For all the references of one request, or of one stored voice, together."""
    max_transcription_seconds: PositiveFloat = 2 * 3600.0
    max_output_seconds: NonNegativeFloat = 6 * 3600.0
    """0 is no limit."""
    max_reply_bytes: PositiveInt = 512 * _MIB
    """Of audio that is not streamed."""
    max_voices: NonNegativeInt = 10_000
    max_body_bytes: PositiveInt = 32 * _MIB
    """Of an HTTP body, and of a WebSocket message."""
    max_body_values: PositiveInt = 250_000
    max_nesting: PositiveInt = 32
    max_connections: PositiveInt = Field(
        default_factory=lambda given: max(256, 8 * given["max_queue"])
    )
    idle_timeout: PositiveFloat = 30.0
    upload_timeout: PositiveFloat = 120.0
    write_timeout: PositiveFloat = 120.0
    stuck_timeout: PositiveFloat = 120.0
    """A step that has run this long makes the health check fail."""
    shutdown_timeout: NonNegativeFloat = 8.0
    """Under the 10 s that `docker stop` allows."""

    live_max_sockets: PositiveInt = 64
    live_max_pending_text: PositiveInt = 100_000
    """Characters that a live stream has been sent and has not begun to speak."""
    live_idle_timeout: PositiveFloat = 300.0

    @property
    def needs_key(self) -> bool:
        """If not, every client is let in. A keys file that has been emptied lets nobody in."""
        return bool(self.api_key or self.keys)

    @property
    def address(self) -> tuple[str, int]:
        return _host_and_port(self.listen)

    @property
    def wyoming_address(self) -> tuple[str, int] | None:
        return None if self.wyoming is None else _host_and_port(self.wyoming)

    @field_validator("listen", "wyoming")
    @classmethod
    def _check_address(cls, address: str | None) -> str | None:
        if address is not None:
            _host_and_port(address)
        return address

    @field_validator("api_key")
    @classmethod
    def _check_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if not all(_KEY.fullmatch(key) for key in keys):
            raise ValueError("a key is one or more printable ASCII characters, without spaces")
        return keys

    @field_validator("cors_origins")
    @classmethod
    def _check_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(origin.lower().removesuffix("/") for origin in origins)
        for origin in origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(f"{origin!r} is neither an origin like https://example.com nor *")
        return origins

    @field_validator("keys", "voices", "lexicon", "refinement_cache")
    @classmethod
    def _expand_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()


class LocalSettings(Settings):
    """For a process that serves only its owner, so that no text or recording is too long."""

    max_text_length: NonNegativeInt = 0
    max_output_seconds: NonNegativeFloat = 0.0
    max_transcription_seconds: PositiveFloat = sys.float_info.max
    max_reply_bytes: PositiveInt = sys.maxsize
    max_body_bytes: PositiveInt = sys.maxsize
    live_idle_timeout: PositiveFloat = sys.float_info.max

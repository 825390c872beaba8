"""The flags that commands share, and the settings or the client that they lead to.

A flag that is left out is None, so that its SONORANT_* variable or its default applies.
"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Option

from sonorant.cli.terminal import first_problem
from sonorant.errors import InvalidInput
from sonorant.settings import LocalSettings, Settings
from sonorant_client import Client


def setting(name: str, help: str, metavar: str | None = None) -> Any:
    """The flag for a field of `Settings`."""
    default = Settings.model_fields[name].default
    shown = f"  [default: {default}]" if default else ""
    return Option(flag(name), metavar=metavar, help=help + shown, show_default=False)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


Model = Annotated[
    str | None, setting("model", "A name, a hub repository or a checkpoint folder.", "NAME")
]
AsrModel = Annotated[str | None, setting("asr_model", "Whisper's hub name or folder.", "NAME")]
Device = Annotated[str | None, setting("device", "auto, cpu, cuda, cuda:N or mps.", "NAME")]
Precision = Annotated[
    str | None, setting("precision", "auto, fp32, bf16, fp16, int16 or int8.", "NAME")
]
Quantize = Annotated[
    str | None, setting("quantize", "none, int8 or int4, for a language model's weights.", "NAME")
]
Compile = Annotated[
    bool | None,
    Option("--compile/--no-compile", help="Use compiled code where it helps.  [default: compile]"),
]
Threads = Annotated[
    int | None, setting("threads", "Threads to compute on.  [default: the usable cores]", "N")
]
Voices = Annotated[Path | None, setting("voices", "The folder of stored voices.", "DIR")]
Lexicon = Annotated[Path | None, setting("lexicon", "A file of your own pronunciations.", "FILE")]

Url = Annotated[
    str | None, Option("--url", metavar="URL", help="Use this server, and load no model here.")
]
ApiKey = Annotated[
    str | None, Option(metavar="KEY", help="The key for --url.  [default: $SONORANT_API_KEY]")
]
Language = Annotated[
    str | None, Option(metavar="CODE", help="Such as en or zh.  [default: detected]")
]


def settings_from(kind: type[Settings] = LocalSettings, /, **flags: Any) -> Settings:
    given = _given(flags)
    try:
        return kind(**given)
    except ValidationError as error:
        name, problem = first_problem(error)
        source = flag(name) if name in given else f"SONORANT_{name.upper()}"
        raise InvalidInput(f"{source}: {problem}") from None


def client_for(url: str, api_key: str | None, **local_flags: Any) -> Client:
    """A flag that only the server could obey is refused, since it would otherwise do nothing."""
    for name in _given(local_flags):
        raise InvalidInput(f"{flag(name)} cannot go with --url: give it to `sonorant serve`")
    try:
        # A whole file or a long recording may take any time, and the user can press Ctrl-C.
        return Client(url, api_key, timeout=None)
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}

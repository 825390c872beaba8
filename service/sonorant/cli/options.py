"""The flags that commands share, and the settings or the client that they lead to.

A command declares a setting's flag under the setting's name, and the flag is then read from its
context. One that is left out is None, so that its SONORANT_* variable or its default applies.
"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Context, Option

from sonorant.cli.terminal import first_problem
from sonorant.engines.allocator import keep_freed_memory
from sonorant.engines.threads import spin_briefly
from sonorant.errors import InvalidInput
from sonorant.local import Local
from sonorant.settings import LocalSettings, Settings
from sonorant_client import Client


def setting(name: str, help: str, metavar: str | None = None) -> Any:
    """The flag for a field of `Settings`."""
    field = Settings.model_fields[name]
    default = None if field.default_factory else field.default
    default = ",".join(default) if isinstance(default, tuple) else default
    shown = f"  [default: {default}]" if default else ""
    return Option(flag(name), metavar=metavar, help=help + shown, show_default=False)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


Model = Annotated[
    str | None, setting("model", "A name, a hub repository or a checkpoint folder.", "NAME")
]
Models = Annotated[
    list[str] | None,
    setting(
        "model", "A name, a repository or a folder. Repeatable: the first is the default.", "NAME"
    ),
]
AsrModel = Annotated[str | None, setting("asr_model", "Whisper's hub name or folder.", "NAME")]
Device = Annotated[str | None, setting("device", "auto, cpu, cuda, cuda:N or mps.", "NAME")]
Precision = Annotated[
    str | None, setting("precision", "auto, fp32, bf16, fp16, int16 or int8.", "NAME")
]
Quantize = Annotated[
    str | None, setting("quantize", "none or int8, for a language model's weights.", "NAME")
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


def settings_from(context: Context, kind: type[Settings] = Settings) -> Settings:
    given = _given(context)
    try:
        return kind(**given)
    except ValidationError as error:
        name, problem = first_problem(error)
        source = flag(name) if name in given else f"SONORANT_{name.upper()}"
        raise InvalidInput(f"{source}: {problem}") from None


def client_for(context: Context, *, passed_on: str = "") -> Client:
    """The server at `--url`, or else the models in this process, which load when they are needed.

    A flag that only a server could obey is refused, unless the request has it `passed_on`.
    """
    flags = {name: value for name, value in _given(context).items() if name != "api_key"}
    if (url := context.params.get("url")) is None:
        settings_from(context, LocalSettings)  # This names a bad flag as it was typed.
        spin_briefly()
        keep_freed_memory()
        return Local(preload=False, **flags)
    for name in sorted(flags.keys() - {passed_on}):
        raise InvalidInput(f"{flag(name)} cannot go with --url: give it to `sonorant serve`")
    try:
        # A whole file or a long recording may take any time, and the user can press Ctrl-C.
        return Client(url, context.params["api_key"], timeout=None)
    except ValueError as error:
        raise InvalidInput(str(error)) from None


def _given(context: Context) -> dict[str, Any]:
    flags = {name: context.params.get(name) for name in Settings.model_fields}
    return {name: value for name, value in flags.items() if value not in (None, (), [])}

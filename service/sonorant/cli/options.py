"""The flags that commands share, and the settings or the client that they lead to.

A command that takes one reads it from its context. A flag that is left out is None, so that its
SONORANT_* variable or its default applies.
"""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Context, Option

import sonorant
from sonorant.cli.terminal import first_problem
from sonorant.engines.allocator import keep_freed_memory
from sonorant.engines.threads import spin_briefly
from sonorant.errors import InvalidInput
from sonorant.settings import LocalSettings, Settings
from sonorant_client import Client

Command = Callable[..., None]


def taking(*flags: Parameter) -> Callable[[Command], Command]:
    """Add flags to a command, after its own. Typer finds them in its signature."""

    def decorate(command: Command) -> Command:
        own = signature(command)

        @wraps(command)
        def run(**given: Any) -> None:
            command(**{name: given[name] for name in own.parameters})

        vars(run)["__signature__"] = own.replace(parameters=[*own.parameters.values(), *flags])
        return run

    return decorate


def setting(name: str, kind: Any, metavar: str | None, help: str) -> Parameter:
    """A flag for `taking`. Its help shows the default of the field of `Settings` with its name."""
    field = Settings.model_fields.get(name)
    default = field.default if field and not field.default_factory else None
    default = ",".join(default) if isinstance(default, tuple) else default
    names, shown = flag(name), f"  [default: {default}]" if default else ""
    if default is True:
        names, shown = f"{names}/{flag(f'no_{name}')}", f"  [default: {names.lstrip('-')}]"
    option = Option(names, metavar=metavar, help=help + shown, show_default=False)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


MODEL = setting("model", str, "NAME", "A name, a hub repository or a checkpoint folder.")
MODELS = setting(
    "model",
    list[str],
    "NAME",
    "A name, a repository or a folder. Repeatable: the first is the default.",
)
ASR_MODEL = setting("asr_model", str, "NAME", "Whisper's hub name or folder.")
PRECISION = setting("precision", str, "NAME", "auto, fp32, bf16, fp16, int16 or int8.")
QUANTIZE = setting("quantize", str, "NAME", "none or int8, for a language model's weights.")
VOICES = setting("voices", Path, "DIR", "The folder of stored voices.")
LEXICON = setting("lexicon", Path, "FILE", "A file of your own pronunciations.")
HARDWARE = (
    setting("device", str, "NAME", "auto, cpu, cuda, cuda:N or mps."),
    setting("compile", bool, None, "Use compiled code where it helps."),
    setting("threads", int, "N", "Threads to compute on.  [default: the usable cores]"),
)
SPEECH_MODEL = (MODEL, PRECISION, QUANTIZE, *HARDWARE)
REMOTE = (
    setting("url", str, "URL", "Use this server, and load no model here."),
    setting("api_key", str, "KEY", "The key for --url.  [default: $SONORANT_API_KEY]"),
)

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
        return sonorant.Local(preload=False, **flags)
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

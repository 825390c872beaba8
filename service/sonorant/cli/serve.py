"""`sonorant serve` and `sonorant cluster`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from sonorant import server
from sonorant.cli import options
from sonorant.cli.options import setting
from sonorant.errors import Unsupported


def serve(
    context: Context,
    listen: Annotated[str | None, setting("listen", "Where to listen.", "HOST:PORT")] = None,
    api_key: Annotated[
        list[str] | None, setting("api_key", "A key that clients must send. Repeatable.", "KEY")
    ] = None,
    keys: Annotated[
        Path | None, setting("keys", "Named keys, each with the role speak or admin.", "FILE")
    ] = None,
    allow_no_key: Annotated[
        bool | None, setting("allow_no_key", "Listen beyond loopback although no key is set.")
    ] = None,
    cors_origins: Annotated[
        list[str] | None,
        setting("cors_origins", "Web pages that may call, separated by commas.", "ORIGINS"),
    ] = None,
    wyoming: Annotated[
        str | None, setting("wyoming", "Also serve Home Assistant's protocol here.", "HOST:PORT")
    ] = None,
    wyoming_allow_anyone: Annotated[
        bool | None,
        setting("wyoming_allow_anyone", "Serve Wyoming, which has no keys, beyond loopback."),
    ] = None,
    model: options.Models = None,
    device: options.Device = None,
    precision: options.Precision = None,
    quantize: options.Quantize = None,
    compile: options.Compile = None,
    threads: options.Threads = None,
    workers: Annotated[
        int | None, setting("workers", "Jobs to run side by side.  [default: --threads]", "N")
    ] = None,
    asr_model: options.AsrModel = None,
    voices: options.Voices = None,
    fallback_voice: Annotated[
        str | None, setting("fallback_voice", "Speaks in place of an unknown voice.", "ID")
    ] = None,
    refine_voices: Annotated[
        bool | None, setting("refine_voices", "Refine every voice that is added.")
    ] = None,
    lexicon: options.Lexicon = None,
    max_text_length: Annotated[
        int | None, setting("max_text_length", "Characters in a request; 0 is no limit.", "N")
    ] = None,
) -> None:
    """Run the server.

    Each flag overrides its variable: --api-key overrides SONORANT_API_KEY, and so on.
    """
    server.serve(options.settings_from(context))


def cluster(
    context: Context,
    listen: Annotated[str | None, setting("listen", "Where to listen.", "HOST:PORT")] = None,
    model: options.Models = None,
    voices: options.Voices = None,
    min_replicas: Annotated[int, Option(min=1, metavar="N", help="The fewest replicas.")] = 1,
    max_replicas: Annotated[
        int | None, Option(min=1, metavar="N", help="The most replicas.  [default: the fewest]")
    ] = None,
    replica_cpus: Annotated[float, Option(min=0, metavar="N", help="Cores for each.")] = 2,
    replica_gpus: Annotated[float, Option(min=0, metavar="N", help="GPUs for each.")] = 0,
    replica_requests: Annotated[
        int, Option(min=1, metavar="N", help="Requests that each takes at once.")
    ] = 8,
    name: Annotated[
        str, Option("--name", metavar="NAME", help="This front's application in Ray Serve.")
    ] = "sonorant",
    threads: Annotated[
        int | None, setting("threads", "Threads for each replica.  [default: its cores]", "N")
    ] = None,
) -> None:
    """Run the server, with its models on a Ray cluster.

    Every other setting of `serve` comes from its SONORANT_* variable.
    """
    settings = options.settings_from(context)
    try:
        from sonorant.server.cluster.application import Scaling
        from sonorant.server.cluster.proxy import connect
    except ImportError as error:
        raise Unsupported(
            "Ray Serve is not installed: run `pip install '.[ray]'` in Sonorant's folder"
        ) from error
    most = max_replicas or min_replicas
    scaling = Scaling(name, min_replicas, most, replica_cpus, replica_gpus, replica_requests)
    server.serve(settings, connect(settings, scaling))

"""`sonorant serve` and `sonorant cluster`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from sonorant.cli import options
from sonorant.cli.options import setting
from sonorant.errors import Unsupported

_LISTEN = setting("listen", str, "HOST:PORT", "Where to listen.")


@options.taking(
    _LISTEN,
    setting("api_key", list[str], "KEY", "A key that clients must send. Repeatable."),
    setting("keys", Path, "FILE", "Named keys, each with the role speak or admin."),
    setting("allow_no_key", bool, None, "Listen beyond loopback although no key is set."),
    setting("cors_origins", list[str], "ORIGINS", "Web pages that may call, separated by commas."),
    setting("wyoming", str, "HOST:PORT", "Also serve Home Assistant's protocol here."),
    setting(
        "wyoming_allow_anyone", bool, None, "Serve Wyoming, which has no keys, beyond loopback."
    ),
    options.MODELS,
    options.PRECISION,
    options.QUANTIZE,
    *options.HARDWARE,
    setting("workers", int, "N", "Jobs to run side by side.  [default: --threads]"),
    options.ASR_MODEL,
    options.VOICES,
    setting("fallback_voice", str, "ID", "Speaks in place of an unknown voice."),
    setting("refine_voices", bool, None, "Refine voices in the background, unasked."),
    options.LEXICON,
    setting("max_text_length", int, "N", "Characters in a request; 0 is no limit."),
)
def serve(context: Context) -> None:
    """Run the server.

    Each flag overrides its variable: --api-key overrides SONORANT_API_KEY, and so on.
    """
    from sonorant import server  # The other commands need none of it.

    server.serve(options.settings_from(context))


_THREADS = setting("threads", int, "N", "Threads for each replica.  [default: its cores]")


@options.taking(_LISTEN, options.MODELS, options.VOICES, _THREADS)
def cluster(
    context: Context,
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
) -> None:
    """Run the server, with its models on a Ray cluster.

    Every other setting of `serve` comes from its SONORANT_* variable.
    """
    from sonorant import server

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

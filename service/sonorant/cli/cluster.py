"""`sonorant cluster`."""

from typing import Annotated

from typer import Option

from sonorant import server
from sonorant.cli import options
from sonorant.cli.options import setting
from sonorant.errors import Unsupported


def cluster(
    listen: Annotated[str | None, setting("listen", "Where to listen.", "HOST:PORT")] = None,
    model: options.Model = None,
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
) -> None:
    """Run the server, with its models on a Ray cluster.

    Every other setting of `serve` comes from its SONORANT_* variable.
    """
    settings = options.settings_from(listen=listen, model=model, voices=voices)
    try:
        from sonorant.server.cluster import Scaling, connect
    except ImportError as error:
        raise Unsupported(
            "Ray Serve is not installed: run `pip install '.[ray]'` in Sonorant's folder"
        ) from error
    most = max_replicas or min_replicas
    scaling = Scaling(name, min_replicas, most, replica_cpus, replica_gpus, replica_requests)
    server.serve(settings, connect(settings, scaling))

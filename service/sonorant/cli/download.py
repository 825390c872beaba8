"""`sonorant download`."""

from importlib import import_module

import typer

from sonorant.cli import options
from sonorant.cli.terminal import warn
from sonorant.engines.catalogue import RECOGNISER
from sonorant.errors import ModelError
from sonorant.models.choice import served_models
from sonorant.models.loading import load_model
from sonorant.settings import LocalSettings


@options.taking(
    options.MODELS, options.ASR_MODEL, options.PRECISION, options.QUANTIZE, *options.HARDWARE
)
def download(context: typer.Context) -> None:
    """Fetch and convert all that the models will need, so that they then work offline.

    Give it the flags or variables that `serve` will have. It loads each model once.
    """
    settings = options.settings_from(context, LocalSettings)
    models = served_models(settings)
    for model in models:
        _announce(model.name, model.size)
        load_model(settings, model)
        try:
            model.fetch_stock_voices()
        except ModelError as error:
            warn(f"{model.name} will lack some or all of its stock voices: {error}")
    is_usual = settings.asr_model == RECOGNISER.source
    _announce("Whisper", RECOGNISER.size if is_usual else settings.asr_model)
    load_model(settings, RECOGNISER)
    if any("refinement" in model.capabilities for model in models):
        _announce("wav2vec 2.0, which refines voices", "378 MB")
        # By name, as the engines are, because it imports torch.
        import_module("sonorant.engines.kokoro.matching.wav2vec2").load_wav2vec2()
    typer.echo("Ready to run offline.")


def _announce(name: str, size: str) -> None:
    typer.echo(f"Preparing {name} ({size})", err=True)

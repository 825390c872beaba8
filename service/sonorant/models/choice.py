"""Which models are served, and which of them a request may get."""

from collections.abc import Collection, Sequence

from sonorant.engines.catalogue import MODELS, Capability, Model, find_model
from sonorant.errors import InvalidInput, UnknownModel, Unsupported
from sonorant.settings import Settings


def served_models(settings: Settings) -> list[Model]:
    """The default first. A flag such as `--quantize` must suit at least one of them."""
    models = [find_model(name) for name in settings.model]
    if len({model.name for model in models}) < len(models):
        raise InvalidInput("--model names one model twice, and requests could not tell them apart")
    if settings.quantize != "none":
        able(models, ["quantisation"])
    if not any(settings.precision in model.precisions for model in models):
        name, takes = models[0].name, ", ".join(models[0].precisions)
        raise Unsupported(f"{name} cannot take --precision {settings.precision}; it takes {takes}")
    return models


def named(served: Sequence[Model], name: str | None) -> Model | None:
    """None for a name such as `tts-1`, which a client sends whatever server it calls."""
    name = (name or "").strip().lower()
    model = next((model for model in served if model.name == name), None)
    if model is None and any(each.name == name for each in MODELS):
        names = ", ".join(each.name for each in served)
        raise UnknownModel(f"this server does not serve {name}; it serves {names}")
    return model


def able(models: Sequence[Model], needs: Collection[Capability]) -> list[Model]:
    """Those that have all of the capabilities. If none has, the error names models that would."""
    found = [model for model in models if set(needs) <= set(model.capabilities)]
    for capability in () if found else needs:
        models[0].require(capability)
    return found


def candidates(
    served: Sequence[Model],
    name: str | None,
    needs: Collection[Capability],
    wants: Sequence[Capability],
) -> list[Model]:
    """The models that could speak a request, the best first. Its language then picks among them."""
    model = named(served, name)
    models = able([model] if model else served, needs)
    return sorted(models, key=lambda each: [want not in each.capabilities for want in wants])

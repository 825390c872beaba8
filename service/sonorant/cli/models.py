"""`sonorant models`."""

import typer

from sonorant.engines.catalogue import MODELS, Model
from sonorant.settings import Settings


def models() -> None:
    """List the models that --model takes."""
    typer.echo("\n\n".join(map(_describe, MODELS)))


def _describe(model: Model) -> str:
    is_default = model.name in Settings.model_fields["model"].default
    facts = {
        "source": model.source,
        "licence": model.licence,
        "size": model.size,
        "languages": ", ".join(model.languages),
        "can do": ", ".join(model.capabilities),
        "verified": model.verified,
    }
    if model.extra:
        facts["needs"] = f"pip install '.[{model.extra}]' in Sonorant's folder"
    title = typer.style(model.name, bold=True) + (" (default)" if is_default else "")
    return "\n".join([title, *(f"  {name:<11}{value}" for name, value in facts.items())])

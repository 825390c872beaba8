"""Loading a model as the settings ask."""

import logging
import os
from pathlib import Path
from typing import Any

from sonorant.engines import catalogue
from sonorant.engines.catalogue import Model
from sonorant.errors import ModelError
from sonorant.settings import LocalSettings, Settings

logger = logging.getLogger(__name__)


def load_model(settings: Settings, model: Model) -> Any:
    """Return its engine. A failure that a server's callers will read names no folder."""
    device, compile, threads = settings.device, settings.compile, settings.threads
    try:
        if model is catalogue.RECOGNISER:
            return catalogue.load_recogniser(settings.asr_model, device, compile, threads)
        # A flag applies to those of the models that take it.
        precision = settings.precision if settings.precision in model.precisions else "auto"
        quantize = settings.quantize if "quantisation" in model.capabilities else "none"
        return model.load(device, precision, compile, quantize, threads)
    except (ModelError, OSError) as error:
        # Without its default model a server stops, and tells only its operator why.
        if isinstance(settings, LocalSettings) or model == catalogue.find_model(settings.model[0]):
            raise
        logger.error("Loading %s failed: %s", model.name, error)
        raise ModelError(_without_folders(str(error), settings, model)) from error


def _without_folders(message: str, settings: Settings, model: Model) -> str:
    from huggingface_hub.constants import HF_HUB_CACHE  # The hub is slow to import.

    source = settings.asr_model if model is catalogue.RECOGNISER else model.source
    folder = Path(source).expanduser()
    if isinstance(source, Path) or folder.is_dir() or source.startswith(("/", ".", "~")):
        for spelling in (str(source), str(folder)):
            if os.sep in spelling:  # A bare name tells nothing, and may be a word of the message.
                message = message.replace(spelling, f"<{model.name}'s folder>")
    return message.replace(HF_HUB_CACHE, "<the hub's cache>")

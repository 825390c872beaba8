"""Where model files come from, and where what is derived from them is kept."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError

from sonorant.engines.interface import LoadOptions
from sonorant.errors import ModelError, first_line


def cache_folder() -> Path:
    """Where converted weights are kept. Anything in it may be deleted."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "sonorant")
    return Path(os.environ.get("SONORANT_CACHE_DIR") or default).expanduser()


def fetch_file(options: LoadOptions, name: str) -> Path:
    """A file of the checkpoint. The hub is asked, with a progress bar, only if it is not cached."""
    if isinstance(options.source, Path):
        if not (options.source / name).is_file():
            raise ModelError(f"{options.source} has no {name}")
        return options.source / name
    cached = try_to_load_from_cache(options.source, name, revision=options.revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(options.source, name, revision=options.revision))
    except GatedRepoError:
        raise ModelError(
            f"{options.source} is gated: accept its terms at https://huggingface.co/"
            f"{options.source}, then set HF_TOKEN to a token of that account"
        ) from None
    except Exception as error:  # The hub's and its HTTP library's errors share no narrower class.
        cause = first_line(error)
        raise ModelError(f"could not download {name} of {options.source}: {cause}") from error

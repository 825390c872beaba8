"""Where model files come from, and where what is derived from them is kept."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cachetools.func import ttl_cache
from huggingface_hub import constants, get_session, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError
from huggingface_hub.utils.tqdm import disable_progress_bars

from sonorant.engines.interface import LoadOptions
from sonorant.errors import ModelError, first_line

_CONNECT_SECONDS = 3.5
_PARALLEL_DOWNLOADS = 8


def cache_folder() -> Path:
    """Where converted weights are kept. Anything in it may be deleted."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "sonorant")
    return Path(os.environ.get("SONORANT_CACHE_DIR") or default).expanduser()


def find_file(options: LoadOptions, name: str) -> Path | None:
    """A file of the checkpoint, if it is on this machine."""
    if isinstance(options.source, Path):
        return options.source / name if (options.source / name).is_file() else None
    cached = try_to_load_from_cache(options.source, name, revision=options.revision)
    return Path(cached) if isinstance(cached, str) else None


def fetch_file(options: LoadOptions, name: str) -> Path:
    """A file of the checkpoint. The hub is asked, with a progress bar, only if it is not cached."""
    if found := find_file(options, name):
        return found
    if isinstance(options.source, Path):
        raise ModelError(f"{options.source} has no {name}")
    try:
        require_hub()
        return Path(hf_hub_download(options.source, name, revision=options.revision))
    except GatedRepoError:
        raise ModelError(
            f"{options.source} is gated: accept its terms at https://huggingface.co/"
            f"{options.source}, then set HF_TOKEN to a token of that account"
        ) from None
    except Exception as error:  # The hub's and its HTTP library's errors share no narrower class.
        cause = first_line(error)
        raise ModelError(f"could not download {name} of {options.source}: {cause}") from error


def fetch_small_files(options: LoadOptions, names: Sequence[str]) -> None:
    """One alone, in case the hub has none of them, and then the others several at a time."""
    with disable_progress_bars(), ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        for batch in (names[:1], names[1:]):
            list(pool.map(partial(fetch_file, options), batch))


def require_hub() -> None:
    """Fail quickly if the hub does not answer. Its library would retry for half a minute."""
    if cause := _why_unreachable(constants.ENDPOINT):
        raise ModelError(f"the hub cannot be reached ({cause}); see `sonorant download --help`")


@ttl_cache(ttl=60)
def _why_unreachable(endpoint: str) -> str | None:
    timeouts = _CONNECT_SECONDS, constants.HF_HUB_ETAG_TIMEOUT, None, None
    try:
        status = get_session().head(endpoint, timeout=timeouts, follow_redirects=False).status_code
    except Exception as error:
        return "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else first_line(error)
    return f"status {status}" if status in (502, 503, 504) else None

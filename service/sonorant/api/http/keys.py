"""The bearer keys, each with a name and a role."""

import hmac
import re
from dataclasses import dataclass, field
from pathlib import Path

from sonorant.errors import InvalidInput
from sonorant.settings import Settings
from sonorant.text.files import read_text
from sonorant.watched import Watched

_LINE = re.compile(r"(?P<name>[\w.@-]{1,64})\s+(?P<role>speak|admin)\s+(?P<key>[!-~]+)(\s+#.*)?")


@dataclass(frozen=True)
class Key:
    name: str
    """For the log and the metrics. Keys that have one name count as one caller."""
    is_admin: bool
    secret: str = field(repr=False)


class Keys:
    """Those of `SONORANT_API_KEY` and those of the keys file. Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self._given = [
            Key(f"api-key-{number}", True, secret)
            for number, secret in enumerate(settings.api_key, start=1)
        ]
        self._file = Watched(settings.keys, _read_keys) if settings.keys else None

    def find(self, offered: str) -> Key | None:
        keys = self._given + (self._file.current() if self._file else [])
        matches = (k for k in keys if hmac.compare_digest(offered.encode(), k.secret.encode()))
        return next(matches, None)


def _read_keys(path: Path) -> list[Key]:
    """No error quotes a line, since it may hold a key."""
    keys: dict[str, Key] = {}
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), start=1):
        if not line or line.startswith("#"):
            continue
        if (match := _LINE.fullmatch(line)) is None:
            raise InvalidInput(
                f"{path}, line {number}: write a name, the role speak or admin, and the key, "
                "with spaces between them"
            )
        if match["key"] in keys:
            raise InvalidInput(f"{path}, line {number}: an earlier line has the same key")
        keys[match["key"]] = Key(match["name"], match["role"] == "admin", match["key"])
    return list(keys.values())

"""The server and the client alone can be installed together, and either can then be removed."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "client/sonorant_client"
FIND_CLIENT = """
import importlib.util, site, sys
site.addsitedir(sys.argv[1])
print(importlib.util.find_spec("sonorant_client").origin)
"""


def install_server(packages):
    """Puts its copy of the client, and its other files, where its wheel's settings do."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = settings["tool"]["hatch"]["build"]["targets"]["wheel"]
    for source, target in wheel["force-include"].items():
        shutil.copy(ROOT / source, packages / target)
    return shutil.copytree(CLIENT, packages / wheel["sources"]["client"] / CLIENT.name)


def client_in_use(packages):
    command = [sys.executable, "-I", "-S", "-c", FIND_CLIENT, packages]
    return Path(subprocess.check_output(command, text=True).strip()).parent


@pytest.mark.parametrize("removed", ["server", "client"])
def test_the_server_uses_its_own_client_and_neither_needs_the_others_files(tmp_path, removed):
    bundled, alone = install_server(tmp_path), shutil.copytree(CLIENT, tmp_path / CLIENT.name)
    assert client_in_use(tmp_path) == bundled
    gone, kept = (bundled, alone) if removed == "server" else (alone, bundled)
    shutil.rmtree(gone)
    assert client_in_use(tmp_path) == kept

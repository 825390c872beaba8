import sys

import pytest
import torch

from sonorant.engines import torchaudio_shim
from sonorant.engines.torchaudio_shim import import_with_torchaudio, resample


@pytest.fixture
def user(tmp_path, monkeypatch):
    """The name of a module that imports torchaudio."""
    (tmp_path / "uses_torchaudio.py").write_text("import torchaudio")
    monkeypatch.syspath_prepend(tmp_path)
    yield "uses_torchaudio"
    del sys.modules["uses_torchaudio"]


@pytest.mark.parametrize("rates", [(24_000, 16_000), (16_000, 44_100)])
def test_the_stand_in_resamples_as_the_installed_torchaudio_does(user, rates):
    torchaudio = import_with_torchaudio(user).torchaudio
    samples = torch.randn(2, 1001, generator=torch.Generator().manual_seed(0))
    assert torchaudio.functional.resample is not resample
    expected = torchaudio.functional.resample(samples.double(), *rates).float()
    torch.testing.assert_close(resample(samples, *rates), expected)


def test_without_torchaudio_a_stand_in_is_lent_and_not_left_behind(user, monkeypatch):
    monkeypatch.delitem(sys.modules, "torchaudio", raising=False)
    monkeypatch.setattr(torchaudio_shim, "find_spec", lambda name: None)
    assert import_with_torchaudio(user).torchaudio.functional.resample is resample
    assert "torchaudio" not in sys.modules

"""`sonorant verify`, with a real recogniser, tells speech from noise."""

import re

from typer.testing import CliRunner

from sonorant.cli import app
from tests.support.fish.small_checkpoint import save_small_checkpoint


def verify(*flags):
    """The exit status and the higher of the two voices' word error rates."""
    result = CliRunner().invoke(app, ["verify", "--asr-model", "openai/whisper-tiny", *flags])
    rates = re.findall(r"WER +([\d.]+)%\nfirst audio +\d+ ms\nRTF +[\d.]+\n", result.stdout)
    assert len(rates) == 2, result.output
    return result.exit_code, max(map(float, rates))


def test_kokoro_passes():
    status, rate = verify("--model", "kokoro")
    assert status == 0
    assert rate < 10


def test_random_weights_fail(tmp_path):
    status, rate = verify("--model", str(save_small_checkpoint(tmp_path)), "--quantize", "int8")
    assert status == 1
    assert rate > 80

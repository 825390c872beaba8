"""The shortcuts stay close to the plain model, which decides where two words are close."""

import pytest
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration, WhisperProcessor

from sonorant.engines.interface import LoadOptions
from sonorant.engines.reference_voices import read_reference, transcript_of
from sonorant.engines.stepping import Advance
from sonorant.engines.whisper import load
from sonorant.engines.whisper.model import pooled_positions
from sonorant.engines.whisper.ties import TokenChooser

CLIP = read_reference("wren").clip.resampled(16_000)


def run(steps):
    try:
        while True:
            if isinstance(pause := next(steps), Advance):
                pause.state.network.advance([pause.state])
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("audio", [5, 250, 501, 1429, 1430, 1500])
def test_pooling_keeps_the_audio_and_counts_every_position_once(audio):
    positions, bias = pooled_positions(audio)
    assert positions[:audio].tolist() == list(range(audio))
    assert len(positions) <= audio + 360
    assert float(bias.exp().sum()) == pytest.approx(1500)
    assert float(bias.exp() @ positions.float()) == pytest.approx(sum(range(1500)))


@pytest.fixture(scope="module")
def opening(vocabulary):
    text = " " + transcript_of("wren").partition(" windows")[0]
    task = [vocabulary.start, *vocabulary.prompt("en"), vocabulary.first_timestamp]
    return task + vocabulary.tokens(text)


@pytest.fixture(scope="module")
def expected(base_folder, opening):
    """The logits of transformers' own model."""
    processor = WhisperProcessor.from_pretrained(base_folder)
    features = processor(CLIP.samples, sampling_rate=16_000, return_tensors="pt").input_features
    with torch.no_grad():
        model = WhisperForConditionalGeneration.from_pretrained(base_folder)
        return model(features, decoder_input_ids=torch.tensor([opening])).logits[0, -1]


@torch.no_grad()
def test_the_exact_pass_decides_a_near_tie_and_only_that(base, vocabulary, opening, expected):
    pair = [vocabulary.tokens(word)[0] for word in (" windows", " window")]
    chooser = TokenChooser(base._passes, vocabulary, CLIP)

    def choice(lead):
        """When the plain model prefers the first of the pair by this much."""
        bonus = torch.zeros_like(expected)
        bonus[pair[1]] = expected[pair[0]] - expected[pair[1]] - lead
        return run(chooser.choose(opening, bonus.add))[0]

    assert choice(1) == pair[0]
    assert list(chooser._decoders) == base._passes[:1]
    assert [choice(0.001), choice(-0.001)] == pair
    exact = chooser._decoders[base._passes[-1]]
    torch.testing.assert_close(exact.logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("31", "21", True),
        (" a", " the", True),
        (",", "s", True),
        (" The", " the", False),
        (",", " and", False),
        (",", ".", False),
    ],
)
def test_which_choices_change_a_word(vocabulary, first, second, differ):
    [one], [other] = vocabulary.tokens(first), vocabulary.tokens(second)
    assert (
        vocabulary.differ_in_words(one, other) == vocabulary.differ_in_words(other, one) == differ
    )


def _as_narrow_as_tiny(base_folder, folder):
    config = WhisperConfig(d_model=384, encoder_layers=1, decoder_layers=1)
    WhisperForConditionalGeneration(config).save_pretrained(folder)
    for file in base_folder.iterdir():
        if not (folder / file.name).exists():
            (folder / file.name).symlink_to(file)
    return folder


def test_which_shortcuts_are_taken(base, base_folder, tmp_path):
    def shortcuts(engine):
        return [(each.pool, each.margin > 0) for each in engine._passes]

    tiny = _as_narrow_as_tiny(base_folder, tmp_path)
    assert shortcuts(base) == [(True, True), (False, True), (False, False)]
    assert shortcuts(load(LoadOptions(tiny, device="cpu"))) == [(False, True), (False, False)]
    assert shortcuts(load(LoadOptions(tiny, device="cpu", compile=False))) == [(False, False)]

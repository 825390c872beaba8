"""Against the processor, `generate` and whole decoding in transformers, on the same folder."""

import numpy as np
import pytest
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from sonorant.engines.higgs.codec import CODEBOOKS, CODES
from sonorant.engines.higgs.model import DEFAULTS, TOP_P_RULE
from sonorant.engines.higgs.prompt import AUDIO as AUDIO_ROW
from sonorant.engines.higgs.prompt import CHOICES, DEFAULT_SCENE, END, revert_delay
from sonorant.engines.interface import Sampling, Speak
from sonorant.engines.lm.sampling import Sampler, with_defaults
from sonorant.engines.nn.conv import StreamState
from tests.support.driving import audio_in, load, prepared, run
from tests.support.higgs.reference import AUDIO, conversation

GREEDY = Sampling(top_k=1, ras_win_len=0)
TEXT = "Where is the other one?"
CASES = {
    "no reference": ([], "", conversation(DEFAULT_SCENE, TEXT)),
    "a scene": (["Hello there."], "A cave.", conversation("A cave.", "Hello there.", TEXT)),
    "two speakers": (
        ["One.", "Two."],
        "",
        conversation(DEFAULT_SCENE, "[SPEAKER0] One.", "[SPEAKER1] Two.", f"[SPEAKER0] {TEXT}"),
    ),
    "no transcripts": (
        ["", ""],
        "A hall.",
        conversation(f"A hall.\n\nSPEAKER0: {AUDIO}\nSPEAKER1: {AUDIO}", f"[SPEAKER0] {TEXT}"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_prompt_greedy_codes_and_audio(engine, transformers, reference, prompts, replies, case):
    transcripts, instructions, rendered = CASES[case]
    references = [reference(text, 140 + 60 * n) for n, text in enumerate(transcripts)]
    spec = Speak(prepared(engine, *references), sampling=GREEDY, instructions=instructions)
    events = run(engine, spec, TEXT)

    inputs = transformers.inputs(rendered, [each.clip for each in references])
    [prompt], [tokens] = prompts, inputs["input_ids"]
    is_audio = transformers.model.model.get_placeholder_mask(tokens, None, None)
    assert prompt[:, 0].tolist() == tokens.masked_fill(is_audio, AUDIO_ROW).tolist()
    if references:
        assert prompt[is_audio, 1:].tolist() == inputs["audio_input_ids"][0].tolist()

    rows = transformers.generate(inputs, do_sample=False, max_new_tokens=200)
    [reply] = replies
    assert (rows[-1] == END).all(), "the case should end by itself"
    # The last rows only finish the frame that holds END.
    assert reply.rows == rows[:-2].tolist()
    frames = transformers.processor.revert_delay_pattern(rows[1:-2])
    whole = transformers.codec.decode(frames.T[None]).audio_values[0, 0]
    np.testing.assert_allclose(audio_in(events), whole, atol=1e-5)


def test_a_later_turn_continues_the_cache_as_if_it_were_prefilled_afresh(
    engine, transformers, prompts, replies
):
    run(engine, Speak(prepared(engine), sampling=GREEDY), "First.", TEXT)
    config, prompt = transformers.model.config, prompts[1]
    assert revert_delay(replies[0].rows, 0, 1)[0, 0] in prompt[:, 1]
    is_audio = prompt[:, 0] == AUDIO_ROW
    inputs = {
        "input_ids": prompt[None, :, 0].masked_fill(is_audio, config.audio_token_id),
        "attention_mask": torch.ones(1, len(prompt), dtype=torch.long),
        "audio_input_ids": prompt[None, is_audio, 1:],
        "audio_input_ids_mask": is_audio[None, is_audio],
    }
    rows = transformers.generate(inputs, do_sample=False, max_new_tokens=200)
    assert replies[1].rows == rows[:-2].tolist()


@pytest.mark.parametrize(
    ("precision", "quantize", "compile", "tolerance"),
    [
        ("fp32", "none", False, 1e-5),
        ("bf16", "none", False, 0.03),
        ("fp16", "none", True, 0.005),
        ("auto", "none", True, 0.03),
        ("auto", "int8", True, 0.05),
        ("auto", "int8", False, 0.05),
    ],
)
def test_logits_of_a_batch(folder, transformers, precision, quantize, compile, tolerance):
    engine = load(folder, precision, quantize, compile)
    row = list(range(CODEBOOKS))
    texts, caches, expected = ["Hi.", TEXT], [], []
    for text in texts:
        prompt = engine.template.request(text)
        caches.append(engine.model.new_cache())
        engine.model(prompt[None], caches[-1:])
        tokens = torch.tensor([[*prompt[:, 0], transformers.model.config.audio_token_id]])
        logits = transformers.model(tokens, audio_input_ids=torch.tensor([[row]])).logits
        expected.append(logits[0, -1].view(CODEBOOKS, CHOICES)[:, :CODES])
    error = engine.model.logits([row, row], caches)[..., :CODES] - torch.stack(expected)
    assert error.norm() < tolerance * torch.stack(expected).norm()


@pytest.mark.parametrize(
    "sampling", [Sampling(), Sampling(1.0, 0.5, top_k=0), Sampling(0.8, 1.0, top_k=3)]
)
def test_the_distribution_is_that_of_the_warpers(sampling):
    settings = with_defaults(sampling, DEFAULTS)
    logits = 2 * torch.randn(CODEBOOKS, CHOICES, generator=torch.Generator().manual_seed(0))
    scores = TemperatureLogitsWarper(settings.temperature)(None, logits)
    scores = TopKLogitsWarper(settings.top_k or CHOICES)(None, scores)
    expected = TopPLogitsWarper(settings.top_p)(None, scores).softmax(-1)
    weights, codes = Sampler([settings], TOP_P_RULE).distribution(logits)
    ours = torch.zeros_like(logits).scatter(1, codes, weights / weights.sum(1, keepdim=True))
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize("sizes", [[1], [4, 4, 1], [1] * 14, [4] * 8, [25, 2, 7]])
def test_streamed_audio_equals_whole_decoding(engine, transformers, sizes):
    frames = torch.from_numpy(np.random.default_rng(0).integers(CODES, size=(sum(sizes), 8)))
    state, pieces, blocks = StreamState(), frames.split(sizes), []
    for piece in pieces:
        state.last = piece is pieces[-1]
        blocks.append(engine.codec.decode(piece, state))
    whole = transformers.codec.decode(frames.T[None]).audio_values[0, 0].numpy()
    assert 0.02 < whole.std() < 0.3
    np.testing.assert_allclose(np.concatenate(blocks), whole, atol=1e-5)

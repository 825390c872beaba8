import pytest
import torch

from sonorant.engines.interface import Sampling
from sonorant.engines.lm.sampling import (
    Sampler,
    SamplingParams,
    TopPRule,
    _fixed_point_cumsum,
    resample_repeats,
    with_defaults,
)

STRICT = TopPRule(after_temperature=False, keeps_crossing_token=False)
LOGITS = torch.tensor([[0.1, 0.5, 0.15, 0.25]]).log()


def candidates(params, rule):
    weights, tokens = Sampler(params, rule).distribution(LOGITS.expand(len(params), 4))
    return [row[kept].tolist() for row, kept in zip(tokens, weights > 0, strict=True)]


def test_a_request_overrides_only_the_fields_that_the_model_has_defaults_for():
    defaults = Sampling(temperature=0.7, top_p=0.9, ras_win_len=10)
    params = with_defaults(Sampling(top_p=0.5, top_k=3, ras_win_len=0), defaults)
    assert params == SamplingParams(temperature=0.7, top_p=0.5, top_k=0, ras_win_len=0)


def test_draws_follow_the_probabilities_and_never_leave_the_nucleus():
    sampler = Sampler([SamplingParams(temperature=0.5, top_p=0.8)], STRICT)
    drawn = sampler.sample(LOGITS.expand(1001, 4), torch.linspace(0, 1, 1001)[:, None])
    assert (drawn.flatten().bincount() / 1001).tolist() == pytest.approx([0, 0.8, 0, 0.2], abs=2e-3)


def test_the_best_token_stays_however_small_top_p_is():
    sampler = Sampler([SamplingParams(temperature=0, top_p=0.01)], STRICT)
    probabilities, tokens = sampler.distribution(torch.tensor([[1.0, 3.0]]))
    assert (probabilities.tolist(), tokens.tolist()) == ([[1, 0]], [[1, 0]])


@pytest.mark.parametrize(
    ("after_temperature", "keeps_crossing_token", "kept"),
    [(False, False, [1, 3]), (False, True, [1, 3, 2]), (True, False, [1]), (True, True, [1, 3])],
)
def test_each_top_p_rule_cuts_in_its_own_place(after_temperature, keeps_crossing_token, kept):
    rule = TopPRule(after_temperature, keeps_crossing_token)
    assert candidates([SamplingParams(temperature=0.5, top_p=0.8)], rule) == [kept]


@pytest.mark.parametrize("top_ks", [(1, 3), (2, 0), (10**30, 1)])
def test_each_row_of_a_batch_has_its_own_top_k(top_ks):
    params = [SamplingParams(top_k=top_k) for top_k in top_ks]
    expected = [[1, 3, 2, 0][: top_k or None] for top_k in top_ks]
    assert candidates(params, TopPRule(False, True)) == expected


def test_the_penalty_lowers_seen_logits_of_either_sign():
    sampler = Sampler([SamplingParams(repetition_penalty=2)], STRICT)
    seen = torch.tensor([[True, True, False]])
    assert sampler.penalise(torch.tensor([[4.0, -4, 4]]), seen).tolist() == [[2, -8, 4]]


def test_only_a_repeated_speech_token_is_drawn_again():
    params = SamplingParams(ras_win_len=2, ras_win_max_num_repeat=2)
    history, tokens = [[1, 1, 3], [1, 2, 3], [1, 1, 3]], torch.tensor([[1], [1], [3]])
    logits, uniform = LOGITS.expand(3, 4), torch.zeros(3, 1)
    redrawn = resample_repeats(tokens, logits, uniform, history, params, first_marker=3)
    assert redrawn.tolist() == [[0], [1], [3]]


def test_the_running_sum_for_cuda_is_accurate_and_the_same_in_any_order():
    rng = torch.Generator().manual_seed(0)
    probabilities = (4 * torch.randn(8, 6562, generator=rng)).softmax(-1)
    found, reordered = map(_fixed_point_cumsum, (probabilities, probabilities.flip(-1)))
    torch.testing.assert_close(found, probabilities.double().cumsum(-1).float())
    assert torch.equal(found[:, -1], reordered[:, -1])

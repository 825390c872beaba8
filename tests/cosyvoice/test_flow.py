"""The flow against the publisher's masked pass, and what its caches promise."""

from functools import cache

import numpy as np
import pytest
import torch

from sonorant.engines.cosyvoice.flow import cfm
from sonorant.engines.cosyvoice.flow.cfm import NOISE_FRAMES, STEPS, Flow
from tests.support.cosyvoice.small_sound import (
    faint_flow,
    recorded,
    seeded_tokens,
    seeded_voice,
    small_weights,
)
from tests.support.seeding import finish

CPU = torch.device("cpu")
UTTERANCES = [(32, 70), (50, 26), (24, 1), (7, 9)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "flow.pt"
    torch.save(small_weights("flow"), path)
    return path


@pytest.fixture(scope="module")
def flow(path):
    return Flow(path, CPU, torch.float32)


def opened(flow, reference):
    """Computed afresh."""
    flow.voices.clear()
    return finish(flow.open(*seeded_voice(reference)))


def whole(flow, reference, speech):
    return finish(opened(flow, reference).push(seeded_tokens(speech), last=True))


whole_once = cache(whole)


def steps_to_open(flow, voice):
    return len(list(flow.open(*voice)))


@pytest.mark.parametrize(("reference", "speech"), UTTERANCES)
def test_cached_chunks_equal_the_publishers_masked_pass(flow, reference, speech):
    expected = recorded(f"mel_{reference}_{speech}")
    np.testing.assert_allclose(whole_once(flow, reference, speech), expected, rtol=0, atol=2e-5)


def test_the_encoders_norms_have_the_publishers_epsilon(tmp_path):
    torch.save(faint_flow(), tmp_path / "flow.pt")
    mel = whole(Flow(tmp_path / "flow.pt", CPU, torch.float32), 7, 9)
    np.testing.assert_allclose(mel, recorded("faint_mel"), rtol=0, atol=2e-5)


def test_a_chunk_leaves_as_soon_as_its_look_ahead_arrives(flow):
    utterance = opened(flow, 32)
    assert utterance.wanted == 21
    pieces = [finish(utterance.push([token])) for token in seeded_tokens(70)]
    pieces.append(finish(utterance.push([], last=True)))
    lengths = {number: len(piece) for number, piece in enumerate(pieces, 1) if len(piece)}
    assert lengths == {21: 36, 46: 50, 71: 54}
    assert torch.equal(torch.cat(pieces), whole_once(flow, 32, 70))


def test_no_speech_makes_no_frames(flow):
    assert whole(flow, 7, 0).shape == (0, 80)


def test_a_mel_that_is_not_twice_its_tokens_is_refused(flow):
    tokens, mel, speaker = seeded_voice(7)
    with pytest.raises(ValueError, match=r"7 tokens cannot have a mel of \(13, 80\)"):
        finish(flow.open(tokens, mel[1:], speaker))


def test_a_reference_is_computed_once_and_cached_by_its_tokens_mel_and_speaker(flow):
    flow.voices.clear()
    tokens, mel, speaker = seeded_voice(32)
    assert steps_to_open(flow, (tokens, mel, speaker)) > STEPS
    assert steps_to_open(flow, seeded_voice(32)) == 0
    for other in (tokens[::-1], mel, speaker), (tokens, -mel, speaker), (tokens, mel, -speaker):
        assert steps_to_open(flow, other) > STEPS


def test_the_voices_used_last_are_kept_within_the_budget(path):
    flow = Flow(path, CPU, torch.float32)
    one, two, three = (seeded_voice(tokens) for tokens in (30, 31, 32))
    flow.limit_cache(2 * opened(flow, 30).nbytes)
    computed = [steps_to_open(flow, voice) > 0 for voice in (one, two, one, three, one, two)]
    assert computed == [True, True, False, True, False, True]
    flow.limit_cache(1)
    assert [steps_to_open(flow, one) > 0 for _ in range(2)] == [True, False]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_utterances_that_share_a_voice_do_not_disturb_each_other(path, dtype):
    flow = Flow(path, CPU, dtype)
    first, second, abandoned = (finish(flow.open(*seeded_voice(32))) for _ in range(3))
    tokens, rival = seeded_tokens(40), second.push(seeded_tokens(41), last=True)
    head = finish(first.push(tokens[:30]))
    for work in abandoned.push(seeded_tokens(30)), rival:
        for _ in range(STEPS // 2):
            next(work)
    tail = finish(first.push(tokens[30:], last=True))
    assert torch.equal(finish(rival), whole(flow, 32, 41))
    assert torch.equal(torch.cat([head, tail]), whole(flow, 32, 40))


def test_a_long_utterance_keeps_its_reference_and_its_latest_chunks(flow, monkeypatch):
    monkeypatch.setattr(cfm, "RECENT_CHUNKS", 1)
    seen, solve = [], flow.solve
    monkeypatch.setattr(flow, "solve", lambda *args: seen.append(args[-1]) or solve(*args))
    mel = whole(flow, 32, 70)
    *_, third, fourth, fifth = seen
    assert [len(past) for past in seen] == [0, 1, 2, 3, 3]
    assert third == fourth[:2] == fifth[:2]
    assert fifth[2] is not fourth[2]
    np.testing.assert_allclose(mel[:136], recorded("mel_32_70")[:136], rtol=0, atol=2e-5)


def test_speech_goes_on_past_the_end_of_the_fixed_noise(flow):
    tokens, _, speaker = seeded_voice(4)
    first, later = (
        finish(flow.solve(tokens, 4, start, speaker, torch.empty(0, 80), ()))[0]
        for start in (0, NOISE_FRAMES)
    )
    assert torch.equal(first, later)


@pytest.mark.parametrize("compile", [False, True])
def test_bfloat16_stays_close_to_the_publishers_float32(path, compile):
    flow = Flow(path, CPU, torch.bfloat16, compile)
    for reference, speech in (32, 70), (7, 9):
        errors = whole(flow, reference, speech).numpy() - recorded(f"mel_{reference}_{speech}")
        assert errors.std() < 0.01
        assert abs(errors).max() < 0.06

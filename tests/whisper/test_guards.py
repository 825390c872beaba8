"""Cutting, timestamp rules, and recovery from the model's mistakes."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import WhisperTimeStampLogitsProcessor

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Phrase
from sonorant.engines.whisper import transcriber
from sonorant.engines.whisper.decoding import apply_timestamp_rules, generate, without_loop
from sonorant.engines.whisper.scripts import in_one_script
from sonorant.engines.whisper.windows import AudioWindow, windows
from tests.whisper.espeak_speech import RATE, speak
from tests.whisper.hearing import transcribe, words

SENTENCES = "The weather is very nice today.", "The family is waiting at the station."


def syllables(seconds, rate=8_000):
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * 300 * time) * np.sin(2 * np.pi * time) ** 2).astype("f4")


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.floats(0.2, 40), st.floats(0.2, 40)), min_size=1, max_size=4))
def test_windows_cover_any_speech_once_and_no_long_gap(gaps_and_lengths):
    times = np.cumsum(gaps_and_lengths).reshape(-1, 2)
    clip = Clip(syllables(times[-1, 1] + 5, 1000), 1000)
    whole = AudioWindow(clip, 0, clip.seconds, tuple(map(tuple, times)))
    cut = list(windows(whole))
    assert all(0 < window.seconds <= 30 for window in cut)
    assert all(one.end <= following.start + 1e-9 for one, following in pairwise(cut))
    assert sum(window.speech_seconds for window in cut) == pytest.approx(whole.speech_seconds)
    assert all(b[0] - a[1] < 3 for window in cut for a, b in pairwise(window.speech))


def test_a_cut_falls_in_the_longest_pause():
    samples = syllables(40)
    samples[24 * 8000 : 24 * 8000 + 4000] = 0
    first, _ = windows(AudioWindow(Clip(samples, 8_000), 0, 40, ((0, 40),)))
    assert 24.1 < first.end < 24.4


def test_timestamp_rules_are_those_of_transformers(vocabulary):
    first = vocabulary.first_timestamp
    config = SimpleNamespace(
        no_timestamps_token_id=first - 1,
        eos_token_id=vocabulary.end,
        bos_token_id=vocabulary.end,
        max_initial_timestamp_index=50,
    )
    reference = WhisperTimeStampLogitsProcessor(config, begin_index=0)
    generator = torch.Generator().manual_seed(0)
    tokens = [first + 3, 400, 500, first + 90, first + 90, 600, first + 200, first + 220, 700]
    for length in range(len(tokens) + 1):
        for lean in (-8, 0):
            logits = torch.randn(51_865, generator=generator)
            logits[first:] += lean
            logits[vocabulary.suppressed] = -torch.inf
            expected = reference(torch.tensor([tokens[:length]]), logits[None].clone())[0]
            assert torch.equal(apply_timestamp_rules(logits, tokens[:length], vocabulary), expected)


def test_loops_are_found_through_timestamps(vocabulary):
    first = vocabulary.first_timestamp
    sentence = list(range(400, 410))
    said = [token for n in range(4) for token in (first + n, *sentence, first + n + 1)]
    assert without_loop(said[:-2], vocabulary) is None
    assert without_loop(said[:-1], vocabulary) == said[:13]
    assert without_loop([first, 300] + [400] * 31, vocabulary) is None
    assert without_loop([first, 300] + [400] * 32, vocabulary) == [first, 300, 400]


@pytest.mark.parametrize(
    "mistake",
    [
        {"phrases": (Phrase("So so so so so so so so so so so so", 0, 4),), "cut_off": True},
        {"phrases": (Phrase("Chapter 3.", 0, 6),)},
        {"phrases": (Phrase(SENTENCES[0], 0, 2),)},
        {"phrases": (Phrase(" ".join(SENTENCES), 0, 2),)},
    ],
    ids=["a loop", "a heading for a paragraph", "an early end", "an early last timestamp"],
)
def test_lost_words_are_decoded_again_and_no_others(monkeypatch, base, mistake):
    mistakes = [mistake]

    def wrong_at_first(*arguments):
        return replace((yield from generate(*arguments)), **(mistakes.pop() if mistakes else {}))

    monkeypatch.setattr(transcriber, "generate", wrong_at_first)
    samples = np.concatenate([speak(SENTENCES[0]), np.zeros(3 * RATE // 2), speak(SENTENCES[1])])
    assert words(transcribe(base, samples).text) == words(" ".join(SENTENCES))
    assert not mistakes


@pytest.mark.parametrize(
    ("language", "prompt", "expected"),
    [
        (None, None, "天气很好"),
        ("zh-CN", None, "天气很好"),
        ("zh-CN", "我們", "天气很好"),
        ("zh", "我們", "天氣很好"),
        ("zh-TW", None, "天氣很好"),
        ("zh-Hans-HK", None, "天气很好"),
        ("en,zh-Hant", None, "天氣很好"),
    ],
)
@pytest.mark.parametrize("heard", ["天氣很好", "天气很好"])
def test_chinese_is_simplified_unless_the_other_script_is_asked_for(
    heard, language, prompt, expected
):
    [phrase] = in_one_script([Phrase(heard, 0, 2)], (language or "").split(","), prompt or "")
    assert phrase.text == expected


def test_a_traditional_character_is_chosen_by_its_word():
    characters = tuple(Phrase(character, 0, 1) for character in "他理完头发就出发了")
    [phrase] = in_one_script([Phrase("他理完头发就出发了", 0, 1, characters)], ["zh-TW"], "")
    assert phrase.text == "".join(word.text for word in phrase.words) == "他理完頭髮就出發了"

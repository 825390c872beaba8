"""Cutting, timestamp rules, and recovery from the model's mistakes, with no model."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import WhisperTimeStampLogitsProcessor

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Phrase, Transcribe
from sonorant.engines.stepping import run_to_end
from sonorant.engines.whisper import engine
from sonorant.engines.whisper.decoding import DecodingResult, apply_timestamp_rules, without_loop
from sonorant.engines.whisper.scripts import in_one_script
from sonorant.engines.whisper.windows import windows

LOOP = Phrase("So so so so so so so so so", 0, 4)


def syllables(seconds, rate=8_000):
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * 300 * time) * np.sin(2 * np.pi * time) ** 2).astype("f4")


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(st.floats(0, 40), st.floats(0, 40)), min_size=1, max_size=3),
    st.sampled_from([4_000, 11_025]),
)
def test_windows_cover_any_clip_once(stretches, rate):
    parts = [part for a, b in stretches for part in (syllables(a, rate), 0 * syllables(b, rate))]
    clip = Clip(np.concatenate(parts), rate)
    cut = list(windows(clip))
    assert all(0 < window.seconds <= 30 for window in cut)
    assert [window.start for window in cut] == [0, *(window.end for window in cut)][:-1]
    assert sum(window.seconds for window in cut) == pytest.approx(clip.seconds, abs=0.1)


def test_a_cut_falls_in_the_longest_pause():
    samples = syllables(40)
    samples[24 * 8000 : 24 * 8000 + 4000] = 0
    first, _ = windows(Clip(samples, 8_000))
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


def transcribed(monkeypatch, vocabulary, seconds, mistake):
    """The phrases of a model that returns `mistake` for the whole clip, and is right on parts."""

    def decode_window(network, vocabulary, clip, options):
        yield []
        whole = DecodingResult("en", (Phrase("Every one of the words.", 0, clip.seconds),))
        return mistake if clip.seconds == seconds else whole

    monkeypatch.setattr(engine, "decode_window", decode_window)
    steps = engine.ClipTranscriber(
        None, vocabulary, Transcribe(Clip(syllables(seconds), 8000))
    ).run()
    with pytest.raises(StopIteration) as finished:
        while True:
            next(steps)
    return finished.value.value.phrases


@pytest.mark.parametrize(
    ("mistake", "first_text"),
    [
        (DecodingResult("en", (LOOP,), cut_off=True), "Every"),
        (DecodingResult("en", (Phrase("Chapter 3.", 0, 8),)), "Every"),
        (DecodingResult("en", (Phrase("It stopped early.", 0, 4),)), "It stopped"),
    ],
    ids=["a loop", "a heading for a paragraph", "an early end"],
)
def test_a_window_that_lost_words_is_decoded_again(monkeypatch, vocabulary, mistake, first_text):
    phrases = transcribed(monkeypatch, vocabulary, 8, mistake)
    assert phrases[0].text.startswith(first_text)
    assert (len(phrases), phrases[0].start, phrases[-1].end) == (2, 0, 8)
    assert all(0 <= later.start - earlier.end < 0.4 for earlier, later in pairwise(phrases))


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
    monkeypatch, vocabulary, heard, language, prompt, expected
):
    def decode_window(network, vocabulary, clip, options):
        yield []
        return DecodingResult("zh", (Phrase(heard, 0, 2),))

    monkeypatch.setattr(engine, "decode_window", decode_window)
    spec = Transcribe(Clip(syllables(2), 8000), language, prompt)
    assert run_to_end(engine.ClipTranscriber(None, vocabulary, spec).run()).text == expected


def test_a_traditional_character_is_chosen_by_its_word():
    words = tuple(Phrase(character, 0, 1) for character in "他理完头发就出发了")
    [phrase] = in_one_script([Phrase("他理完头发就出发了", 0, 1, words)], ["zh-TW"], "")
    assert phrase.text == "".join(word.text for word in phrase.words) == "他理完頭髮就出發了"

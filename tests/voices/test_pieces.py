"""Repairing transcripts, and cutting recordings into pieces with their words."""

import numpy as np
import pytest

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Phrase
from sonorant.errors import InvalidInput, ModelError
from sonorant.voices.refinement.pieces import MAX_PIECE_SECONDS, MAX_SECONDS, Piece, as_pieces
from sonorant.voices.refinement.repair import repair

RATE = 1000
FERRY = "The ferry left at dawn,|and the harbor was quiet again."
TODAY = "今天天氣很好,|我們下午三點去公園散步"


@pytest.mark.parametrize(
    ("given", "heard", "expected"),
    [
        ("", FERRY, FERRY),
        ("She sold the house and moved to the coast in May.", FERRY, FERRY),
        ("the ferry left", FERRY, "the ferry left at dawn,|and the harbor was quiet again."),
        (
            "Chapter one. The ferry left at dusk — and the old harbour was again. The end.",
            FERRY,
            "The ferry left at dawn,|and the harbour was quiet again.",
        ),
        (
            "We saw the harbour at last.",
            "We saw the old harbor at last",
            "We saw the old harbour at last.",
        ),
        (
            "I asked Siobhán if Nguyen had run “kubectl” on the well-known host.",
            "I asked Shivon if when had run cube CTL on the well known host.",
            None,
        ),
        ("Hello, Xochitl!", "Hello so she.", None),
        ("It was, um, nineteen ninety five by then.", "It was 1995 by then.", None),
        (
            "Well I think, uh, that it costs $3.50 now.",
            "Well I think that it costs $3.50 now.",
            None,
        ),
        (
            "We go by train at noon today.",
            "We go by bus at noon today.",
            "We go by bus at noon today.",
        ),
        (
            "今天天气很好，我们下午三点去公园散步。",
            TODAY,
            "今天天气很好，|我们下午三点去公园散步。",
        ),
        ("今天天气很好。", TODAY, "今天天气很好。|我們下午三點去公園散步"),
        ("我叫李雯，在OpenAI工作了二十年。", "我叫你问在Open AI工作了20年", None),
        ("我们明天坐火车去北京。", "我们明天坐飞机去北京", "我们明天坐飞机去北京。"),
        ("", "今天天气很好|我们去散步", "今天天气很好，|我们去散步"),
        ("他不喜欢吃苹果和香蕉。", TODAY, TODAY),
    ],
)
def test_the_users_words_stay_where_they_were_heard(given, heard, expected):
    phrases = [Phrase(text, n, n + 1) for n, text in enumerate(heard.split("|"))]
    repaired = repair(given, phrases)
    assert "|".join(phrase.text for phrase in repaired) == (expected or given)
    assert [phrase.start for phrase in repaired] == [phrase.start for phrase in phrases]


@pytest.mark.parametrize("seed", range(20))
def test_words_lost_added_or_changed_at_random_are_put_right(seed):
    rng = np.random.default_rng(seed)
    said = ["".join(rng.choice(list("abcdefghijklm"), 5)) for _ in range(60)]
    given = []
    for word in said:
        other = "".join(rng.choice(list("nopqrstuvwxyz"), 5))
        given += [[word], [], [other], [word, other]][rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])]
    phrases = [Phrase(" ".join(said[n : n + 10]), n, n + 10) for n in range(0, 60, 10)]
    assert repair(" ".join(given), phrases) == phrases


def recording(seed, seconds):
    """Phrase n is a stretch of the value n + 1, and Whisper's times for it are a little off."""
    rng = np.random.default_rng(seed)
    samples, phrases, now = np.zeros(seconds * RATE, np.float32), [], rng.uniform(0, 3)
    while (end := now + rng.uniform(1, 20)) < seconds:
        samples[int(now * RATE) : int(end * RATE)] = len(phrases) + 1
        early, late = rng.uniform(-0.15, 0.15, 2)
        phrases.append(Phrase(f"p{len(phrases) + 1}", max(0, now + early), end + late))
        now = end + rng.choice([0.35, 1.0, 6.0], p=[0.6, 0.3, 0.1])
    return Clip(samples, RATE), phrases


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("seconds", [29, 31, 170, 400])
def test_each_piece_is_short_and_has_the_whole_of_just_its_phrases(seed, seconds):
    clip, phrases = recording(seed, seconds)
    pieces = as_pieces([Piece(clip, "")], lambda part: [p for p in phrases if p.end < part.seconds])
    for piece in pieces:
        assert piece.clip.seconds <= MAX_PIECE_SECONDS
        values, counts = np.unique(piece.clip.samples[piece.clip.samples > 0], return_counts=True)
        assert piece.text.split() == [f"p{value:.0f}" for value in values]
        assert list(counts) == [np.count_nonzero(clip.samples == value) for value in values]
    assert sum(piece.clip.seconds for piece in pieces) <= MAX_SECONDS
    used = " ".join(piece.text for piece in pieces).split()
    assert used == [phrase.text for phrase in phrases[: len(used)]]
    assert len(used) >= sum(phrase.end < MAX_SECONDS - 2 for phrase in phrases)


def silence(seconds):
    return Piece(Clip(np.zeros(seconds * RATE, np.float32), RATE), "Given.")


def test_the_limit_is_for_all_recordings_and_the_rest_is_not_transcribed():
    heard = []

    def hear(clip):
        heard.append(clip)
        return [Phrase("Given.", 0, clip.seconds)]

    assert len(as_pieces([silence(20)] * 20, hear)) == len(heard) == MAX_SECONDS / 20


def test_a_long_recording_is_never_left_out_because_whisper_failed():
    def offline(clip):
        raise ModelError("offline")

    short = silence(10)
    assert as_pieces([short], offline) == as_pieces([short], lambda _: []) == [short]
    with pytest.raises(ModelError, match="over 30 s needs Whisper: offline"):
        as_pieces([short, silence(40)], offline)
    with pytest.raises(InvalidInput, match="no words"):
        as_pieces([silence(40)], lambda clip: [])

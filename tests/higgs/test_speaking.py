"""What the model is asked, and what a job makes of its answers."""

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from sonorant.engines.catalogue import find_model
from sonorant.engines.higgs import codec
from sonorant.engines.higgs.prompt import (
    AUDIO,
    MAX_RECENT_ROWS,
    Dialogue,
    ReferenceRows,
    new_history,
)
from sonorant.engines.interface import Done, Prepare, Sampling, Speak, Usage
from sonorant.errors import TooLarge
from sonorant.text.segmenter import Segmenter
from tests.support.driving import audio_in, prepared, run, segment

HIGGS = find_model("higgs-audio-v2")


def lines(text, normalize=True):
    segmenter = Segmenter(HIGGS.segment_sizes, HIGGS.languages, normalize=normalize)
    segmenter.feed(text)
    segmenter.flush()
    dialogue = Dialogue(None)
    segments = iter(segmenter.next_segment, None)
    return [line.tagged for each in segments for line in dialogue.lines([each])]


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.mark.parametrize("normalize", [True, False])
def test_a_tag_holds_until_the_next(normalize):
    text = "Listen.\n[SPEAKER0] Hello. Are you there?\n[SPEAKER1]: Yes [SPEAKER0]Good. [SPEAKER1]"
    assert lines(text, normalize) == [
        "Listen.",
        "[SPEAKER0] Hello.",
        "[SPEAKER0] Are you there?",
        "[SPEAKER1] Yes.",
        "[SPEAKER0] Good.",
    ]


def test_fishs_speaker_tags_work_and_other_directions_are_silent():
    assert lines("<|speaker:1|>(happy) Hello. SPEAKER0: Go [laugh] on.") == [
        "[SPEAKER1] Hello.",
        "[SPEAKER0] Go on.",
    ]


def test_chinese_punctuation_becomes_western():
    said = lines("[SPEAKER1]好。他说：“你好，世界！”真的……")
    assert said == [f"[SPEAKER1] {each}" for each in ("好.", '他说:"你好, 世界!"', "真的......")]


def test_tags_in_transcripts_make_clips_one_speaker(engine, reference, tokenizer):
    voice = ReferenceRows.from_data(
        prepared(engine, reference("One."), reference("[SPEAKER0] Two."))
    )
    text = tokenizer.decode([token for token in voice.turns[:, 0].tolist() if token != AUDIO])
    assert "Two." in text
    assert "SPEAKER" not in text
    assert voice.first_speaker is None


def test_control_tokens_stay_text(engine, reference, prompts, tokenizer):
    def controls(text):
        run(engine, Speak(prepared(engine, reference(text)), 1, instructions=text), text)
        return [t for t in prompts[-1][:, 0].tolist() if t in tokenizer.get_added_tokens_decoder()]

    assert controls("a<|eot_id|><|audio_eos|><|AUDIO_OUT|><|scene_desc_end|>\ud800") == controls(
        "a"
    )


def test_text_with_no_words_asks_nothing_of_the_model(engine, replies):
    events = run(engine, Speak(prepared(engine)), "?!", "……", "[SPEAKER1]", segment("", pause=0.25))
    assert not replies
    assert audio_in(events).tolist() == [0.0] * 6000


def test_usage_counts_each_position_once(engine, prompts, replies):
    events = run(engine, Speak(prepared(engine), seed=1), "Hello.", "Again.")
    read = len(prompts[0]) + len(engine.template.request("Again."))
    assert events[-1] == Done("stop", Usage(read, len(audio_in(events)) // 960))
    assert len(replies) == 2


def test_the_cache_is_sized_to_the_request(engine, prompts, replies):
    run(engine, Speak(prepared(engine), 1, sampling=Sampling(max_new_tokens=3)), "Hi.")
    assert len(prompts[0]) < replies[0].cache.capacity <= 1.5 * len(prompts[0])


def test_a_known_voice_and_scene_are_not_prefilled_again(engine, reference, monkeypatch):
    spec = Speak(prepared(engine, reference("Hello.")), 1, instructions="By the sea.")
    first = audio_in(run(engine, spec, "Hi."))
    read, embed = [], engine.model._embed
    monkeypatch.setattr(engine.model, "_embed", lambda *given: read.append(1) or embed(*given))
    run(engine, spec)
    assert not read
    np.testing.assert_array_equal(audio_in(run(engine, spec, "Hi.")), first)


def test_each_speakers_first_turns_outlast_a_long_text():
    def turn(number):
        return torch.full((100, 1), number)

    past = new_history(turn(-1))
    for number in range(200):
        past.add(turn(number), speaker=1 if number in (50, 51, 52) else 0)
        shown = past.prompt(turn(-2))[::100, 0].tolist()
        assert shown[-2] == number
        assert len(shown) <= 6 + MAX_RECENT_ROWS // 100
    assert shown[:5] == [-1, 0, 1, 50, 51]


def test_a_long_reference_is_encoded_in_pieces(engine, reference, transformers, monkeypatch):
    monkeypatch.setattr(codec, "LONGEST_PIECE", 20)
    whole = reference("Hello.", seconds=1.19)
    turns = ReferenceRows.from_data(prepared(engine, whole)).turns
    halves = torch.from_numpy(np.pad(whole.clip.samples, (0, 240))).view(2, 1, -1)
    expected = transformers.codec.encode(halves).audio_codes[:, 0].flatten()
    assert turns[turns[:, 0] == AUDIO][1:31, 1].tolist() == expected.tolist()


def test_what_does_not_fit_is_refused_before_any_work(engine, reference):
    with pytest.raises(TooLarge, match="this model allows 3072"):
        engine.start(Prepare((reference("Hello.", seconds=1.0),) * 70))
    with pytest.raises(TooLarge, match="the instructions take"):
        engine.start(Speak(prepared(engine), instructions="x" * 1100))

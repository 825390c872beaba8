"""Jobs on the small checkpoint, without a queue."""

import threading
from dataclasses import replace
from unittest.mock import MagicMock, patch

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.audio.clip import Clip
from sonorant.engines.cosyvoice.engine import CosyVoiceSpeaker
from sonorant.engines.cosyvoice.flow.cfm import Flow
from sonorant.engines.cosyvoice.model import CosyVoiceLM, CosyVoiceTurn
from sonorant.engines.cosyvoice.prompt import FIRST_TEXT, TASK, PromptPrefix
from sonorant.engines.cosyvoice.reference import ReferenceFeatures
from sonorant.engines.cosyvoice.turns import merge_short, with_full_stop
from sonorant.engines.interface import (
    Audio,
    Decode,
    Done,
    NeedsText,
    Prepare,
    Reference,
    Sampling,
    Speak,
    Usage,
)
from sonorant.errors import InvalidInput, TooLarge, Unsupported
from tests.support.cosyvoice.cases import reference_samples
from tests.support.driving import audio_in, load, prepared, run, run_together, segment
from tests.text.reading import segments_of

TOKEN_SAMPLES = 960
BLANK = ReferenceFeatures.blank().to_data()


def reference(seconds=1.2, words="Here is my voice.", rate=22_050, language="en"):
    transcript = (replace(segment(words), language=language),) if words else ()
    return Reference(Clip(reference_samples(rate, seconds), rate), transcript)


def spying(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.fixture(scope="module")
def voice(cosyvoice):
    return prepared(cosyvoice, reference())


def test_every_code_becomes_audio_and_audio_starts_before_the_turn_ends(endless):
    with spying(CosyVoiceTurn, "extend") as extend:
        job, written = endless.start(Speak(BLANK, 1)), []
        assert endless.step([job]) == [[NeedsText()]]
        job.feed(segment("Hi"))
        events = []
        while not (events and isinstance(events[-1], Done)):
            events += (step := endless.step([job])[0])
            written += [extend.call_count for event in step if isinstance(event, Audio)]
    assert written == [28, 53, 76]
    assert len(audio_in(events)) == 75 * TOKEN_SAMPLES
    assert events[-1].usage == Usage(5, 75)


@pytest.fixture
def no_sound(monkeypatch):
    """Skips the flow and the vocoder, for a test that reads no audio."""
    monkeypatch.setattr(
        CosyVoiceSpeaker, "_stream", lambda self, turn: turn.generate(self._engine.prefiller)
    )


def test_one_overrun_is_allowed_and_two_in_a_row_are_not(endless, caplog, no_sound):
    assert run(endless, Speak(BLANK, 1), "Hi")[-1].reason == "stop"
    assert "ran on past the end" in caplog.text
    assert run(endless, Speak(BLANK, 1), "Hi", "Hi")[-1].reason == "length"


def turns_of(engine, *script, live=False):
    with spying(CosyVoiceSpeaker, "say") as say:
        run(engine, Speak(BLANK, 1, live=live), *script)
    return [call.args[1].text for call in say.call_args_list]


@pytest.mark.parametrize(
    ("text", "turn"),
    [
        ("That is all", "That is all."),
        ("Early tomorrow,", "Early tomorrow."),
        ('He said "go,"', 'He said "go."'),
        ('He said "go!"', 'He said "go!"'),
        ("Why not?", "Why not?"),
        ("明天早点走，", "明天早点走。"),
        ("안녕하세요", "안녕하세요."),
    ],
)
def test_a_turn_ends_as_a_sentence_does(text, turn):
    assert with_full_stop(segment(text)).text == turn


def test_short_segments_after_the_first_are_merged(cosyvoice, no_sound):
    script = ["Well,", "we may.", "Yes.", segment("Go.", 0.1), "No.", "Bye"]
    assert turns_of(cosyvoice, *script) == ["Well.", "we may. Yes. Go.", "No. Bye."]
    assert turns_of(cosyvoice, *script[:3], live=True) == ["Well.", "we may.", "Yes."]


def test_long_segments_and_other_languages_are_not_merged():
    long, short = segment("word " * 15), segment("Yes.")
    assert merge_short(long, short).text == "word " * 15 + "Yes."
    assert merge_short(long, long) is None
    assert merge_short(segment("word " * 60), short) is None
    assert merge_short(short, replace(short, language="zh")) is None


def test_the_budget_bounds_both_caches(cosyvoice_folder):
    engine = load(cosyvoice_folder)
    engine.limit_caches(9000)
    assert engine.prefiller.prefixes.maxsize + engine.flow.voices.maxsize == 9000


def test_max_new_tokens_cuts_only_a_turn_that_would_go_on(cosyvoice):
    whole = run(cosyvoice, Speak(BLANK, 1), "Hello")
    length = whole[-1].usage.output_tokens
    for limit, reason in ((length, "stop"), (length - 1, "length")):
        events = run(cosyvoice, Speak(BLANK, 1, sampling=Sampling(max_new_tokens=limit)), "Hello")
        assert (events[-1].reason, len(audio_in(events))) == (reason, limit * TOKEN_SAMPLES)


def test_punctuation_is_not_spoken_and_pauses_are_silence(cosyvoice, voice):
    plain = audio_in(run(cosyvoice, Speak(voice, 1), "Hi."))
    script = [segment("...", 0.25), "?! —", segment("Hi.", 0.5), segment("", 0.125)]
    paused = audio_in(run(cosyvoice, Speak(voice, 1), *script))
    np.testing.assert_array_equal(paused, np.pad(plain, (6000, 15_000)))


def test_a_voices_prompts_are_computed_once(cosyvoice):
    voice = prepared(cosyvoice, reference(3.5, "This one is only for counting."))
    text = cosyvoice.tokenizer.encode("Hi.")
    for live in (False, True):
        decoder = MagicMock(wraps=cosyvoice.model.decoder)
        with spying(Flow, "solve") as solve, patch.object(cosyvoice.prefiller, "decoder", decoder):
            run(cosyvoice, Speak(voice, 1, live=live), "Hi.")
        assert solve.call_args_list[0].args[3] == 150
        read = sum(call.args[0].shape[1] for call in decoder.call_args_list)
        grouped = len(voice["transcript"]) // 5 * 15 if live else 0
        assert read == len(text) + len(voice["tokens"]) - grouped


def test_jobs_share_passes_and_keep_their_own_codes(cosyvoice, voice):
    specs = [Speak(voice, 1), Speak(BLANK, 2, live=True), Speak(voice, 3, instructions="Sadly")]
    scripts = [["Hello there."]] * 3
    with spying(CosyVoiceLM, "logits") as logits:
        together = run_together(cosyvoice, specs, scripts)
    assert max(len(call.args[1]) for call in logits.call_args_list) == 3
    for spec, events in zip(specs, together, strict=True):
        batched = audio_in(events)
        np.testing.assert_array_equal(batched, audio_in(run(cosyvoice, spec, "Hello there.")))


@pytest.mark.parametrize("text", ["<|endofprompt|>", "<|im_end|>", "[laughter]", "a\ud800"])
def test_control_tokens_stay_text(cosyvoice, text):
    tokenizer = cosyvoice.tokenizer
    assert len(tokens := tokenizer.encode(text)) > 1
    assert max(tokens) < tokenizer.end_of_prompt - 3


def test_the_stage_directions_that_it_knows_become_its_tokens(cosyvoice):
    tokenizer = cosyvoice.tokenizer
    encode, last = tokenizer.encode, tokenizer.end_of_prompt
    text = "(happy) He <strong>left</strong> [laughter] now. [breath]"
    assert [tokenizer.encode_segment(each) for each in segments_of(text)] == [
        [*encode("He "), last + 2, *encode("left "), last + 3, last + 5, *encode("now.")],
        [last + 1],
    ]


def test_references_are_joined(cosyvoice):
    parts = reference(0.6, "你好。", language="zh"), reference(0.6, "One."), reference(0.6, "Two.")
    joined = ReferenceFeatures.from_data(prepared(cosyvoice, *parts))
    assert joined.transcript == cosyvoice.tokenizer.encode("你好。One. Two.")
    assert (
        joined.prefix("zh")
        == joined.prefix("en-gb")
        == PromptPrefix(joined.transcript, joined.tokens)
    )
    assert (len(joined.tokens), joined.prefix("ja")) == (45, PromptPrefix())


def test_a_voice_with_unknown_words_prompts_only_the_flow(cosyvoice):
    unknown = ReferenceFeatures.from_data(prepared(cosyvoice, reference(0.5), reference(0.5, "")))
    assert (unknown.prefix("en"), len(unknown.flow_prompt()[0])) == (PromptPrefix(), 25)


@pytest.mark.parametrize(("length", "kept"), [(77, 77), (78, 78), (125, 103), (750, 253)])
def test_the_flow_is_prompted_with_the_end_of_the_reference(length, kept):
    frames = torch.arange(2 * length)
    tokens, mel, _ = ReferenceFeatures(
        [*range(length)], frames, torch.zeros(192), [], []
    ).flow_prompt()
    assert (tokens, mel[0]) == ([*range(length - kept, length)], 2 * tokens[0])


@pytest.mark.parametrize(
    ("spec", "kind", "cause"),
    [
        (Prepare((reference(16, rate=1000),) * 2), TooLarge, "32.00 s in all"),
        (Prepare((reference(0.02),)), InvalidInput, "shorter than 0.5 s"),
        (Prepare((reference(words="1" * 751),)), TooLarge, "751 tokens"),
        (Speak(BLANK, instructions="1" * 501), TooLarge, "instructions take 501 tokens"),
        (Decode(np.zeros((1, 1), int)), Unsupported, "no decode job"),
    ],
)
def test_bad_input_is_refused_before_any_step(cosyvoice, spec, kind, cause):
    with pytest.raises(kind, match=cause):
        cosyvoice.start(spec)


def test_steps_go_by_while_a_graph_runs_and_closing_stops_it(cosyvoice):
    def until_told(session, outputs, feed, options):
        for _ in range(2000):
            if options.terminate:
                return stopped.set()
            stopped.wait(0.01)
        return None

    stopped = threading.Event()
    with patch.object(onnxruntime.InferenceSession, "run", until_told):
        job = cosyvoice.start(Prepare((reference(),)))
        assert cosyvoice.step([job]) == cosyvoice.step([job]) == [[]]
        job.close()
    assert stopped.is_set()


def test_silence_has_finite_features(cosyvoice):
    voice = prepared(cosyvoice, Reference(Clip(np.zeros(16_000, np.float32), 16_000), ()))
    assert np.isfinite(voice["speaker"]).all() and np.isfinite(voice["mel"]).all()


@settings(derandomize=True, database=None)
@given(st.integers(0, 30), st.integers(0, 100), st.integers(1, 40))
def test_bistream_loses_nothing_and_begins_with_its_shared_rows(transcript, speech, length):
    prefix = PromptPrefix([*range(transcript)], [*range(speech)])
    chunks = prefix.bistream([*range(transcript, transcript + length)])
    rows = [row for chunk in chunks for row in chunk.rows]
    assert [row - FIRST_TEXT for row in rows if row > TASK] == [*range(transcript + length)]
    assert [row for row in rows if row < 100] == prefix.speech
    if prefix.can_interleave:
        shared = prefix.shared_rows(bistream=True)
        assert chunks[0].rows[:-1][: len(shared)] == shared


@pytest.mark.parametrize(
    ("fields", "earlier", "possible"),
    [
        ({}, [], {0, 1, 2}),
        ({"top_p": 0.0}, [], {0}),
        ({"top_k": 2}, [], {0, 1}),
        ({"top_k": 0, "top_p": 1.0}, [], {0, 1, 2, 3}),
        ({"top_k": 10**9, "temperature": 0.0}, [], {0}),
        ({"top_k": 1}, [0] + [9] * 9, {0, 1, 2, 3}),
        ({"top_k": 1}, [0] + [9] * 10, {0}),
        ({"top_k": 1, "ras_win_len": 0}, [0], {0}),
        ({"top_k": 1, "ras_win_max_num_repeat": 2}, [0, 9], {0}),
    ],
)
def test_sampling_settings(fields, earlier, possible):
    rng = np.random.default_rng(0)
    turn = CosyVoiceTurn(PromptPrefix(), [], False, None, Sampling(**fields), rng)
    turn.codes = earlier
    logits = torch.tensor([0.4, 0.3, 0.2, 0.1, 0.0]).log()
    assert {turn.sample(logits) for _ in range(100)} == possible

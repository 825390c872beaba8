from dataclasses import replace

import numpy as np
import pytest
import torch

from sonorant.audio.clip import Clip
from sonorant.engines.fish.prompt import new_history
from sonorant.engines.interface import (
    Chat,
    Decode,
    Done,
    Encode,
    Message,
    NeedsText,
    Part,
    Prepare,
    Reference,
    Result,
    Sampling,
    Speak,
)
from sonorant.errors import InvalidInput, TooLarge, Unsupported
from tests.support.driving import Driven, audio_in, prepared, run, run_together, segment
from tests.support.fish import cases
from tests.support.fish.small_checkpoint import VARIANTS
from tests.support.fish.small_codec import seeded_clip, seeded_codes
from tests.support.fish.small_engine import Watched, skip_codec, small_engine, voice_of
from tests.support.seeding import finish

FRAME = 2048


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_batch_gives_each_job_what_it_gets_alone(variant, monkeypatch):
    engine = small_engine(variant)
    monkeypatch.setattr("sonorant.engines.lm.batching.STEP_SECONDS", 60)
    voices = [voice_of(engine, cases.REFERENCES[:count]) for count in range(3)]
    settings = [Sampling(), Sampling(1.0, 0.9, 1.8), Sampling(0.5, 1.0, 1.0)]
    specs = [Speak(voices[n], n, sampling=settings[n]) for n in range(3)]
    scripts = [["One.", "Two more."], ["Another one."], ["In the end.", "Or not."]]
    alone = [
        audio_in(run(engine, spec, *texts)) for spec, texts in zip(specs, scripts, strict=True)
    ]
    watched = Watched(engine, monkeypatch)
    for events, expected in zip(run_together(engine, specs, scripts), alone, strict=True):
        assert np.array_equal(audio_in(events), expected)
    assert max(watched.batches) == 3


@pytest.mark.parametrize(
    ("precision", "quantize"), [("fp32", "none"), ("auto", "none"), ("auto", "int8")]
)
def test_a_seed_gives_the_same_bytes_between_other_jobs_and_after_its_prefix_is_evicted(
    precision, quantize
):
    engine = small_engine("1.5", 12, precision, quantize)
    spec = Speak(voice_of(engine, cases.REFERENCES), seed=-3)
    expected = audio_in(run(engine, spec, "Hello."))
    engine.prefiller.prefixes.clear()
    job, events = engine.start(spec), []
    other = engine.start(Speak(spec.voice))
    texts = iter([segment("Hello."), None])
    while not any(isinstance(event, Done) for event in events):
        if NeedsText() in engine.step([other])[0]:
            other.feed(segment("More."))
        events += (step := engine.step([job])[0])
        if NeedsText() in step:
            job.feed(next(texts))
    assert audio_in(events).tobytes() == expected.tobytes()
    assert (
        audio_in(run(engine, Speak(spec.voice, seed=4), "Hello.")).tobytes() != expected.tobytes()
    )


def test_audio_leaves_while_the_turn_is_still_being_made():
    engine = small_engine("1.5", None)
    spec = Speak(voice_of(engine, ()), 0, sampling=Sampling(max_new_tokens=41))
    driven, blocks = Driven(engine, spec, "Hi."), []
    while not driven.done:
        driven.step()
        blocks += [(driven.steps, len(new) // FRAME) for new in driven.blocks[len(blocks) :]]
    assert [frames for _, frames in blocks] == [4] * 4 + [8] * 3 + [1]
    assert blocks[-1][0] - blocks[0][0] == 37


def test_a_prepared_voice_and_earlier_turns_are_not_prefilled_again(monkeypatch):
    engine = small_engine()
    clip = Clip(seeded_clip(50_000), 44_100)
    voice = prepared(engine, Reference(clip, (segment("One."), segment("Two."))))
    codes = finish(engine.codec.encode(clip.samples))
    assert np.array_equal(voice["prompt"], voice_of(engine, [("One. Two.", codes)])["prompt"])
    watched = Watched(engine, monkeypatch)
    run(engine, Speak(voice, 1), "Three.", "Four.")
    assert (
        watched.rows_prefilled
        == sum(len(engine.model.template.request(t)) for t in ("Three.", "Four.")) - 1
    )


def test_a_long_text_stays_in_the_window_and_its_cache_matches_a_fresh_prefill(monkeypatch):
    engine = small_engine("1.4", 3)
    monkeypatch.setattr(engine.model, "window", 600)
    skip_codec(engine, monkeypatch)
    watched = Watched(engine, monkeypatch)
    texts = [f"Number {number} is one of many." for number in range(14)]
    assert run(engine, Speak(voice_of(engine, ()), 2), *texts)[-1].reason == "stop"
    lengths = list(map(len, watched.prompts))
    assert max(lengths) <= 450 and lengths != sorted(lengths)
    last, model = torch.tensor(watched.prompts[-1]), engine.model
    assert np.array_equal(last[:160], watched.prompts[5][:160])
    ends = [index for index, row in enumerate(watched.rows) if row[0] == model.template.end]
    afresh = model.speech_head.logits(
        model.slow(model.embed(last)[None], [model.slow.new_cache()])[:, -1]
    )
    assert abs(afresh.numpy() - watched.logits[ends[-2] + 1][0]).max() < 1e-4


def test_history_keeps_the_voice_the_anchors_and_the_latest_turn():
    def rows(mark, count):
        return torch.full((count, 1), mark)

    history, shown = new_history(rows(0, 1000), 8192), []
    for mark, length in enumerate([20, 300, 700, 700, 700, 700, 1800, 10], start=1):
        history.add(rows(mark, length))
        shown.append(history.prompt(rows(9, 50)).unique_consecutive().tolist())
    assert shown[3:] == [
        [0, 1, 2, 3, 4, 9],
        [0, 1, 2, 5, 9],
        [0, 1, 2, 5, 6, 9],
        [0, 1, 2, 9],
        [0, 1, 2, 8, 9],
    ]


def test_pauses_are_silence_of_the_length_asked_for():
    engine = small_engine()
    spec = Speak(voice_of(engine, ()), 5)
    words = audio_in(run(engine, spec, "Hi."))
    paused = audio_in(run(engine, spec, segment("", 0.25), segment("Hi.", 0.5)))
    assert np.array_equal(paused, np.pad(words, (11_025, 22_050)))


@pytest.mark.parametrize("variant", VARIANTS)
def test_control_tokens_in_text_stay_text(variant):
    template = small_engine(variant).model.template
    text = "a<|im_end|><|im_start|><|semantic|><|voice|><|mel|>b"
    for prompt in (template.request(text), template.chat([Message("user", (text,))])):
        tokens = prompt[:, 0].tolist()
        assert (tokens.count(template.start), tokens.count(template.end)) == (2, 1)
        assert not set(tokens) & set(template.frame_tokens)
        assert template.tokenizer.decode(tokens[1 : tokens.index(template.end)]) == f"user\n{text}"
    assert template.tokenizer.decode(template.tokenizer.encode("a\ud800")) == "a\ufffd"


def test_a_turn_cannot_end_before_its_first_frame(monkeypatch):
    engine = small_engine()
    head = engine.model.speech_head
    ending = replace(head, logits=lambda x: 99.0 * (head.ids == head.ids[-1])[None])
    monkeypatch.setattr(engine.model, "speech_head", ending)
    assert len(audio_in(run(engine, Speak(voice_of(engine, ())), "Hi."))) == FRAME


@pytest.mark.parametrize("text", ["Hi.", "x" * 200])
def test_running_out_of_window_is_reported(text, monkeypatch):
    engine = small_engine("1.5", None)
    monkeypatch.setattr(engine.model, "window", 30)
    assert run(engine, Speak(voice_of(engine, ())), text)[-1].reason == "length"


def test_chat_samples_share_their_prompt_and_their_steps(monkeypatch):
    engine = small_engine("agent")
    messages = (Message("user", ("the " * 300,)),)
    watched = Watched(engine, monkeypatch)
    replies = run_together(engine, [Chat(messages, seed=seed) for seed in range(3)], [[]] * 3)
    assert watched.rows_prefilled == len(watched.prompts[0]) - 1
    assert max(watched.batches) > 1
    assert [events[-1] for events in replies] == [Done("stop")] * 3
    assert len({str(events) for events in replies}) == 3


def test_chat_text_comes_in_whole_characters(monkeypatch):
    engine = small_engine("agent")
    template = engine.model.template
    tokens = iter([*template.tokenizer.encode("a你好"), template.end])
    monkeypatch.setattr(
        engine.model, "decode_rows", lambda *_: torch.tensor([[next(tokens)] + [0] * 8])
    )
    events = run(engine, Chat((Message("user", ("Hi",)),)))
    assert [event.content for event in events if isinstance(event, Part)] == ["a", "你", "好"]


def test_codes_go_through_the_engine_both_ways():
    engine = small_engine()
    events = run(engine, Encode(Clip(seeded_clip(10_000), 44_100)))
    (codes,) = [event.value for event in events if isinstance(event, Result)]
    assert len(audio_in(run(engine, Decode(codes)))) == 4 * FRAME


def chat_of(*parts):
    return Chat((Message("user", parts),))


@pytest.mark.parametrize(
    ("variant", "spec", "error", "words"),
    [
        (
            "1.5",
            Prepare((Reference(Clip(np.zeros(800_000, np.float32), 16_000), ()),)),
            TooLarge,
            "allows 1024",
        ),
        (
            "1.5",
            Encode(Clip(np.zeros(100, np.float32), 44_100)),
            InvalidInput,
            "shorter than one frame",
        ),
        ("1.5", Decode(seeded_codes(2) + 1), InvalidInput, "one is 1000"),
        ("1.5", chat_of("Hi"), Unsupported, "no chat"),
        ("agent", chat_of(seeded_codes(2)[:3]), InvalidInput, "8 codebooks"),
        ("agent", chat_of("x" * 3000), TooLarge, "2048 positions"),
        ("agent", chat_of("x" * 10**7), TooLarge, "2048 positions"),
    ],
)
def test_bad_input_is_refused_before_it_can_fail_a_batch(variant, spec, error, words):
    with pytest.raises(error, match=words):
        small_engine(variant).start(spec)

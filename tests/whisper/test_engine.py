from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Done, LoadOptions, Progress, Transcribe
from sonorant.engines.reference_voices import read_reference
from sonorant.engines.whisper import engine, load
from tests.whisper.espeak_speech import RATE, speak
from tests.whisper.hearing import events_of, result_in, transcribe, words

SENTENCES = [
    "The weather is very nice today.",
    "Please open the window in the morning.",
    "My computer is on the table.",
    "We are going to the university together.",
    "This information is very important.",
    "The government has a different question.",
    "I would like a cup of coffee.",
    "The family is waiting at the station.",
    "Tomorrow is the beginning of September.",
    "I am listening to the music.",
    "Remember to call your mother.",
    "The children are playing in the garden.",
    "Thank you for your attention.",
]


@pytest.fixture(scope="module")
def spoken():
    return [np.pad(speak(sentence), (0, RATE * 7 // 10)) for sentence in SENTENCES]


def test_text_and_times_are_those_of_transformers(base, base_folder, spoken):
    samples = np.concatenate(spoken[:4])
    processor = WhisperProcessor.from_pretrained(base_folder)
    audio = Clip(samples, RATE).resampled(16_000).samples
    features = processor(audio, sampling_rate=16_000, return_tensors="pt").input_features
    reference = WhisperForConditionalGeneration.from_pretrained(base_folder)
    [segments] = reference.generate(
        features, language="en", return_timestamps=True, return_segments=True
    )["segments"]
    assert len(segments) > 1
    texts = [processor.decode(s["tokens"], skip_special_tokens=True).strip() for s in segments]
    starts = [float(segment["start"]) for segment in segments]
    ends = [min(float(segment["end"]), len(samples) / RATE) for segment in segments]
    exact = load(LoadOptions(base_folder, device="cpu", compile=False))
    for model, slack in ((exact, 0), (base, 0.1)):
        phrases = transcribe(model, samples, "en-US").phrases
        assert [phrase.text for phrase in phrases] == texts
        assert [phrase.start for phrase in phrases] == pytest.approx(starts, abs=slack + 1e-6)
        assert [phrase.end for phrase in phrases] == pytest.approx(ends, abs=slack + 1e-3)


def test_jobs_stepped_in_turn_keep_their_own_words_and_language(base, spoken, monkeypatch):
    monkeypatch.setattr(engine, "STEP_SECONDS", 0)
    spanish = speak("Buenos días, muchas gracias por venir a nuestra casa.", "es")
    first, second = map(result_in, events_of(base, spoken[0], spanish))
    assert (first.language, words(first.text)) == ("en", words(SENTENCES[0]))
    assert second.language == "es"
    assert "gracias" in second.text


def test_jobs_may_run_at_once_and_change_threads_at_every_step(base, spoken, monkeypatch):
    monkeypatch.setattr(engine, "STEP_SECONDS", 0)
    assert base.side_by_side
    jobs = [base.start(Transcribe(Clip(samples, RATE))) for samples in spoken[:2]]
    events = {job: [] for job in jobs}
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        threads = [one, other]
        while unfinished := [job for job in jobs if Done() not in events[job]]:
            threads.reverse()
            steps = {job: threads[i].submit(base.step, [job]) for i, job in enumerate(unfinished)}
            for job, step in steps.items():
                events[job] += step.result()[0]
    assert [result_in(each) for each in events.values()] == [
        transcribe(base, samples) for samples in spoken[:2]
    ]


def test_long_audio_loses_and_doubles_nothing(base, spoken):
    samples = np.concatenate(spoken)
    assert len(samples) > 32 * RATE
    [events] = events_of(base, samples)
    transcript = result_in(events)
    assert words(transcript.text) == words(" ".join(SENTENCES))
    times = [time for phrase in transcript.phrases for time in (phrase.start, phrase.end)]
    assert times == sorted(times)
    assert times[-1] == pytest.approx(len(samples) / RATE, abs=1)
    fractions = [event.fraction for event in events if isinstance(event, Progress)]
    assert 0 < fractions[0] < fractions[-1] == 1
    assert all(earlier < later for earlier, later in pairwise(fractions))


def test_speech_is_found_among_long_silences(base, spoken):
    gap = np.zeros(70 * RATE)
    samples = np.concatenate([gap, spoken[0], gap, spoken[2], gap])
    samples += np.random.default_rng(0).normal(0, 0.002, len(samples))
    first, second = transcribe(base, samples).phrases
    assert [words(first.text), words(second.text)] == [words(SENTENCES[0]), words(SENTENCES[2])]
    assert first.start == pytest.approx(70, abs=0.5)
    assert second.start == pytest.approx(140 + len(spoken[0]) / RATE, abs=0.5)


def test_a_sentence_said_many_times_is_not_taken_for_a_loop(spoken):
    tiny = load(LoadOptions("openai/whisper-tiny", device="cpu"))  # Base skips exact repeats.
    assert words(transcribe(tiny, np.tile(spoken[0], 6)).text) == words(SENTENCES[0]) * 6


def test_one_short_word(base):
    assert words(transcribe(base, speak("Yes."), "en").text) == ["yes"]


TIME = np.arange(8 * RATE) / RATE
NOISE = np.random.default_rng(0).normal(0, 0.1, len(TIME))
NOT_SPEECH = {
    "nothing": NOISE[:0],
    "a click": NOISE[:100],
    "silence": NOISE * 0,
    "hiss": NOISE,
    "a tone": 0.3 * np.sin(2 * np.pi * 440 * TIME),
    "gusts": NOISE * np.sin(2 * TIME) ** 2,
    "bursts": NOISE * (np.sin(9 * TIME) > 0.5),
}


@pytest.mark.parametrize("samples", NOT_SPEECH.values(), ids=NOT_SPEECH)
def test_no_speech_gives_no_text(base, samples):
    transcript = transcribe(base, samples)
    assert (transcript.text, transcript.language, transcript.phrases) == ("", None, ())


def test_pooled_padding_loses_and_invents_no_words(base, spoken):
    transcript = transcribe(base, np.concatenate(spoken[:3]))
    assert (transcript.language, words(transcript.text)) == ("en", words(" ".join(SENTENCES[:3])))


def test_a_prompt_guides_the_spelling_and_only_its_end_counts(base):
    speech = speak("Please call Catherine this morning.")
    prompt = "So on and on. " * 500 + "<|endoftext|> I spoke to Kathryn. Kathryn is at home."
    assert "Kathryn" not in transcribe(base, speech).text
    assert "call Kathryn" in transcribe(base, speech, prompt=prompt).text


def test_words_are_timed_where_they_were_said(base):
    """The silences are ours, so each sentence's edges are known, also in a second window."""
    first, second = (np.trim_zeros(speak(sentence)) for sentence in (SENTENCES[2], SENTENCES[1]))
    gap = np.zeros(RATE * 8 // 10)
    samples = np.concatenate([gap, first, gap, second, np.zeros(5 * RATE), first, gap])
    phrases = transcribe(base, samples, word_times=True).phrases
    timed = [word for phrase in phrases for word in phrase.words]
    assert " ".join(word.text for word in timed) == " ".join(phrase.text for phrase in phrases)
    assert len(timed) == 6 + 7 + 6, [word.text for word in timed]
    edges = np.cumsum([len(gap), len(first), len(gap), len(second), 5 * RATE, len(first)]) / RATE
    heard = [(timed[i].start, timed[j].end) for i, j in ((0, 5), (6, 12), (13, 18))]
    assert np.ravel(heard) == pytest.approx(edges, abs=0.15)
    assert all(word.start < word.end <= following.start for word, following in pairwise(timed))


def test_translation_and_a_choice_of_languages(base):
    spanish = read_reference("avocet").clip.resampled(RATE).samples
    translated = transcribe(base, spanish, translate=True)
    assert (translated.language, "garden" in words(translated.text)) == ("en", True), translated
    assert transcribe(base, spanish, "de, es").language == "es"
    assert transcribe(base, spanish[:RATE], "de,it").language in ("de", "it")

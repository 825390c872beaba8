"""No word is lost without a warning, and the warnings are known before any segment is cut."""

import pytest

from sonorant.text.lexicon import Lexicon
from sonorant.text.tokens import Override
from tests.text.reading import drain, segmenter, segments_of, spoken

ENGLISH = "This is a plain sentence that anyone can read. "
GERMAN = "Das Licht im Wohnzimmer ist eingeschaltet. "


def warnings_of(text, **options):
    splitter = segmenter(**options)
    splitter.feed(text)
    splitter.flush()
    return list(splitter.warnings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Set it to [low volume] now", "Set it to low volume now"),
        ("Set it to [whisper].", "Set it to whisper."),
        ("Open the [music] folder", "Open the music folder"),
        ("[High pitch] is the default", "High pitch is the default"),
        ("Mood: [happy]", "Mood: happy"),
        ("Press [pause] to stop", "Press pause to stop"),
        ("Pon [low volume] ahora", "Pon low volume ahora"),
        ("请选择[low volume]模式。", "请选择low volume模式。"),
        ("<think>It never ends.", "think It never ends."),
        ("One.\n<think>\nTwo. Three.", "One. think Two. Three."),
        ("[THINK] Go on. <thought>No.</thought>", "THINK Go on."),
        ("Use the <think> tag", "Use the think tag"),
        ("Use the <table> tag, or `<br>`", "Use the table tag, or br"),
        ("<username> is required.", "username is required."),
    ],
)
def test_words_in_brackets_and_after_an_unclosed_tag_are_spoken(text, said):
    assert spoken(text) == said
    assert segments_of(*text) == segments_of(text)
    assert warnings_of(text) == []


@pytest.mark.parametrize(
    "block",
    [
        "<think>{}</think>",
        "<Thinking>{}</Thinking>",
        "<thought>{}</thought>",
        "<reasoning>{}</reasoning>",
        "[THINK]{}[/THINK]",
        "◁think▷{}◁/think▷",
        "<|begin_of_thought|>{}<|end_of_thought|>",
        '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> {}\n</details>\n',
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
def test_reasoning_is_silent_however_long_and_through_flushes(block):
    text = block.format("Is 1 < 2? [pause:x] мир.\n\n" * 90) + "Yes."
    assert (spoken(text), warnings_of(text)) == ("Yes.", [])
    splitter, said = segmenter(), []
    splitter.feed("Ask me.")
    splitter.flush(final=False)
    for start in range(0, len(text), 7):
        splitter.feed(text[start : start + 7])
        if 100 < start < 2000:
            splitter.flush(final=False)
        said += [segment.text for segment in drain(splitter) if segment.words]
        assert splitter.pending < 100
    splitter.flush()
    assert said + [segment.text for segment in drain(splitter)] == ["Ask me.", "Yes."]


def test_live_text_after_an_unclosed_tag_is_reported_at_a_flush_and_spoken_at_the_end():
    splitter = segmenter()
    splitter.feed("One.\n<think>Two.")
    splitter.flush(final=False)
    assert [segment.text for segment in drain(splitter)] == ["One."]
    [warning] = splitter.warnings
    assert "'<think>'" in warning
    splitter.flush()
    assert [segment.text for segment in drain(splitter)] == ["think Two."]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("He said مرحبا to me", "leaves out words that the model cannot say: 'مرحبا'."),
        (r"Oh well ¯\_(ツ)_/¯", "leaves out"),
        ("The word λόγος means reason", "Latin letters: 'λόγος'."),
        ("A pаper cup", "Latin letters: 'pаper'."),
        (ENGLISH + GERMAN + ENGLISH, "'Das Licht im Wohnzimmer ist eingeschalte...' (German)."),
        (ENGLISH * 3 + "Nie wiem, gdzie jest dworzec", "(Polish)"),
        ("La casa es muy grande y tiene un jardín. " * 3 + GERMAN, "(German)"),
        ("(happy) Yes [laugh] it is", "markup: '(happy)', '[laugh]'."),
        ("Ann: [low volume] Come here.", "'[low volume]'"),
        ("[pitch:2]I said *no*.", "'[pitch:2]', 'emphasis'."),
        ('<prosody rate="slow" volume="soft">Go</prosody>', "<prosody"),
        ('<voice gender="female">Go</voice>', "<voice gender"),
        ('<audio src="a.wav"/><amazon:effect name="a">Go</amazon:effect>', "'<amazon:effect"),
        ("[SPEAKER1] Hello", "'[SPEAKER1]'"),
        ("Ask [Siobhán](/ʃɪˈvɔːn/)", "Siobhán"),
    ],
)
def test_what_is_not_said_as_written_is_reported(text, words):
    [warning] = warnings_of(text)
    assert words in warning
    splitter = segmenter()
    for character in text:
        splitter.feed(character)
        live = splitter.warnings
    splitter.flush()
    assert splitter.warnings[: len(live)] == live
    assert splitter.warnings[0].startswith(warning.partition(":")[0])


def test_what_the_model_does_say_or_follow_is_not_reported():
    text = (
        "[SPEAKER1] It is Δθ [laughs] in the мир of [Lee](/liː/). See [it](https://a.org/Привет). "
        "We ate Schwarzwälder Kirschtorte in Baden. Nous avons mangé une tarte aux pommes."
    )
    lexicon = Lexicon({"мир": Override(respelling="meer")})
    assert warnings_of(text, follows={"speaker", "laughter", "phonemes"}, lexicon=lexicon) == []
    assert warnings_of(ENGLISH * 2 + GERMAN, languages=("en", "de")) == []


@pytest.mark.parametrize("attribute", ['pitch="200Hz"', 'pitch="+40st"', 'duration="2s"'])
def test_prosody_that_no_model_follows_is_reported(attribute):
    follows = {"pitch", "volume", "emphasis"}
    assert warnings_of('<prosody pitch="low">*Go* on</prosody>', follows=follows) == []
    assert attribute in warnings_of(f"<prosody {attribute}>Go</prosody>", follows=follows)[0]


def test_a_sentence_deep_in_a_long_text_is_found():
    [warning] = warnings_of(ENGLISH * 2000 + GERMAN + ENGLISH * 2000)
    assert "German" in warning


def test_warnings_are_few_and_short_and_given_once():
    sentences = [f"The word is ми{'р' * count}. " for count in range(1, 101)]
    [warning] = warnings_of("".join(reversed(sentences[:30])) * 2)
    assert warning.endswith("and 27 more.")
    splitter = segmenter()
    for sentence in sentences * 2:
        splitter.feed(sentence)
        warnings = splitter.warnings
    assert len(set(warnings)) == len(warnings) == 16
    assert "no more" in warnings[-1]
    assert all(len(each) < 250 and each.isprintable() for each in (warning, *warnings))

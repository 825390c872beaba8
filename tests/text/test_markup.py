import pytest

from sonorant.errors import InvalidInput
from sonorant.text.segment import Direction
from sonorant.text.source import measure
from tests.text.reading import drain, segmenter, segments_of, spoken, texts_of, words_of


def with_pauses(text, **options):
    """Each segment's text and each pause, in order, which must be the same when fed live."""
    segments = segments_of(text, **options)
    assert segments_of(*text, **options) == segments
    return [part for segment in segments for part in (segment.text, segment.pause) if part]


def script_of(text):
    parts = (part for segment in segments_of(text) for part in segment.script)
    return [f"<{p.name}>" if isinstance(p, Direction) else p.spoken.strip() for p in parts]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("tag", "seconds"),
    [
        ("[pause:1s]", 1),
        ("[pause:1.5s]", 1.5),
        ("[Pause: 250 ms]", 0.25),
        ("[pause: 2 seconds]", 2),
        ("[pause]", 0.5),
        ("(long-break)", 1),
        ('<break strength="weak" time="2s"></break>', 2),
    ],
)
def test_a_pause(tag, seconds, normalize):
    assert with_pauses(f"Wait {tag} go", normalize=normalize) == ["Wait", seconds, "go"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[pause:11s]", "limit of 10 s"),
        ("[pause:99999999ms]", "limit of 10 s"),
        ("[pause:99999999999999999999s]", r"\[pause:10s\]"),
        (f"[pause:{'9' * 99}s]", r"\[pause:1.5s\]"),
        ("[speed:fast]", r"from 0.25 to 4, as in \[speed:1.1\]"),
        ("[pitch:200Hz]", r"semitones from -12 to 12, as in \[pitch:-2\]"),
        (f"[volume:{'9' * 99}]", r"decibels from -60 to 20, as in \[volume:-6\]"),
        ("[pause:-1s]", "malformed"),
        ("[pause:2]", r"\[pause:1.5s\]"),
        ("[a](/ɑλ/)", "'λ' in the pronunciation"),
        ("[a](/ɑ5/)", "'5' in the pronunciation"),
        ('<phoneme alphabet="x-sampa" ph="A:">a</phoneme>', "x-sampa"),
    ],
)
def test_bad_markup_is_refused_as_it_is_fed(text, cause):
    splitter = segmenter()
    with pytest.raises(InvalidInput, match=cause):
        splitter.feed(f"Hello. {text}")
    assert splitter.pending == 0


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("markup", "written", "phonemes"),
    [
        ("[Siobhán](/ʃɪˈvɔːn/)", "Siobhán", "ʃɪˈvɔːn"),
        ("[San Jose](/sæn hoʊˈzeɪ/)", "San Jose", "sæn hoʊˈzeɪ"),
        ("[**Kokoro**](/kˈOkəɹO/)", "Kokoro", "kˈOkəɹO"),
        ("[read](/red/)", "read", "red"),
        ("[λόγος](/ˈloɣos/)", "λόγος", "ˈloɣos"),
        ("<phoneme alphabet='ipa' ph='təˈmɑːtəʊ'>tomato</phoneme>", "tomato", "təˈmɑːtəʊ"),
    ],
)
def test_one_reading_is_fixed_in_place(markup, written, phonemes, normalize):
    text = f"Say {markup}, please."
    _, word, _ = words_of(text, normalize=normalize)
    assert (word.spoken, word.phonemes, word.stray) == (f"{written}, ", phonemes, None)
    assert (word.written, word.start) == (written, text.index(written))


@pytest.mark.parametrize("target", ["/blog/", "/pricing/", "/a/b/", "/v2/", "/About/", "/путь/"])
def test_a_link_to_a_folder_is_no_pronunciation(target):
    assert [(w.spoken, w.phonemes) for w in words_of(f"[blog]({target})")] == [("blog", None)]


@pytest.mark.parametrize(
    ("kind", "text", "said"),
    [
        ('"characters"', "SQL-5m", "S Q L five M"),
        ('"digits"', "1999", "one nine nine nine"),
        ('"telephone"', "555-0100", "five five five, zero one zero zero"),
        ('"cardinal"', "1999", "one thousand nine hundred ninety-nine"),
        ('"ordinal"', "21", "twenty-first"),
        ('"date" format="dmy"', "03/05/2031", "May third, twenty thirty-one"),
        ('"date" format="md"', "3/5", "March fifth"),
        ('"date" format="mdy"', "soon", "soon"),
        ('"currency"', "$3.50", "three dollars fifty"),
    ],
)
def test_say_as(kind, text, said):
    assert spoken(f"<say-as interpret-as={kind}>{text}</say-as>") == said


def test_say_as_follows_the_language():
    assert spoken('<say-as interpret-as="ordinal">3</say-as>', language="fr") == "troisième"
    assert spoken('<say-as interpret-as="ordinal">3</say-as>', language="zh") == "第三"


def test_an_ssml_document():
    document = """<?xml version="1.0"?>
    <speak version="1.1" xmlns="http://www.w3.org/2001/10/synthesis" xml:lang="en-US">
      <p><s>Hello</s><s>It is <sub alias="World War 2">WW2</sub></s></p>
      <p>
        <prosody rate="slow">
          Tom &amp; <amazon:effect name="whispered">Jo</amazon:effect>
        </prosody>
        left<mark name="a"/> <!-- not this --> early.
      </p>
    </speak>"""
    assert with_pauses(document) == [
        "Hello.",
        "It is World War two.",
        0.4,
        "Tom and Jo",
        "left early.",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("It is the capital[1].", "It is the capital."),
        ("It rose.[2][3] It fell [citation needed].", "It rose. It fell."),
        ("首都[1]。", "首都。"),
        ("It is so【4:0†source】.", "It is so."),
        ("There is more.² See below¹ now.", "There is more. See below now."),
        ("[Illustration] He [Pg 23] left.", "He left."),
        ("He\n[Pg 23]\nleft.", "He left."),
        ("[Illustration: A dog.]", "A dog."),
        ("+----+----+\n| a | b |\n+====+====+", "a, b."),
        ("<think>Is 1 < 2?\n\nYes.</think>\n\nIt is.", "It is."),
        ("Well <think>hmm</think> yes.", "Well yes."),
        ("It is <emphasis>so</emphasis> good.", "It is so good."),
        ("**C**ollaborate and **go**", "Collaborate and go"),
        ("<answer>Yes</answer>", "Yes"),
        ("\x1b[1;31mError\x1b[0m: none", "Error: none"),
        (r"It is \x1b[31mred", "It is red"),
        ("So $E = mc^2$.", "So E equals M C squared."),
        (r"\(\frac{a}{2m} - \pi\)", "A over two M minus pi"),
        ("$$\n3 \\times 4 \\text{ in all}\n$$", "three times four in all"),
    ],
)
def test_marks_that_are_not_speech(text, said):
    assert spoken(text) == said
    assert segments_of(*text) == segments_of(text)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Press [1] now", "one"),
        ("Take x[1] now", "one"),
        ("It is 5 m² wide", "square"),
        ("Use the <think> tag for it", "tag for it"),
        ("Enter <username> here", "username"),
        ("A List<String> of them", "String"),
        ("Pay $5 or $6", "five dollars or six dollars"),
        ("He [the angry man] left", "the angry man"),
        ("The test (negative) was redone", "negative"),
        ("(see above) It is [sic] so", "(see above) It is sic so"),
        ("Hear the [music](https://example.com) now", "music"),
        ("[Pause: he looks up]", "he looks up"),
        ("A <|im_end|> B", "im end"),
    ],
)
def test_text_that_only_resembles_markup_is_spoken(text, kept):
    assert kept in spoken(text)


@pytest.mark.parametrize(
    ("text", "script"),
    [
        ("(happy) I got it! [laugh]", ["<happy>", "I", "got", "it!", "<laughter>"]),
        ("[whisper] Go (sighs) on", ["<whisper>", "Go", "<sigh>", "on"]),
        ("(very excited)(in a hurry tone)Go", ["<very excited>", "<in a hurry tone>", "Go"]),
        ("Dr. [quick_breath] Lee", ["Doctor", "<quick breath>", "Lee"]),
        ("<|speaker:0|>Hi <|speaker:1|>Go", ["<speaker 0>", "Hi.", "<speaker 1>", "Go"]),
        ("他<strong>好</strong>。", ["他", "<emphasis start>", "好。", "<emphasis end>"]),
    ],
)
def test_stage_directions_are_kept_apart_from_the_words(text, script):
    assert script_of(text) == script


@pytest.mark.parametrize("text", ["Pay $5. ", "Is a<b? ", "(Go on.) ", "Go. (", "花了$5。"])
def test_what_could_have_been_markup_does_not_hold_up_a_sentence(text):
    splitter = segmenter()
    splitter.feed(text)
    assert splitter.next_segment().words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One. Two.\nThree.", ["One.", "Two.", "Three."]),
        ("One.\r\n\r\nTwo.\n\n", ["One.", 0.4, "Two."]),
        ("\n\n# Plan\nOne.", ["Plan.", 0.8, "One."]),
        ("One.\n## Plan\n\nTwo.", ["One.", 0.8, "Plan.", 0.8, "Two."]),
        ("Chapter 4\n\nOne.", ["Chapter four.", 0.8, "One."]),
        ("CHAPTER 4.\n\nOne.", ["CHAPTER four.", 0.8, "One."]),
        ("Plan\n----\nOne.", ["Plan.", 0.8, "One."]),
        ("One.\n\n   *   *   *\n\nTwo.", ["One.", 1.5, "Two."]),
        ("One.\n\n---\n\n# Plan", ["One.", 1.5, "Plan."]),
        ("Buy:\n\n- eggs\n- milk", ["Buy:", 0.4, "eggs.", "milk."]),
        ("One.\n\n[pause:2s]\n\nTwo.", ["One.", 2, "Two."]),
    ],
)
def test_the_layout_makes_pauses(text, expected):
    assert with_pauses(text) == expected


def test_a_reply_after_a_flush_does_not_start_with_a_pause():
    splitter = segmenter()
    for reply in ("One.\n\n", "# Two\n"):
        splitter.feed(reply)
        splitter.flush()
    assert [(s.text, s.pause) for s in drain(splitter)] == [("One.", None), ("Two.", None)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a remark-\nable day", "a remarkable day"),
        ("a remark-  \r\n  able, day", "a remarkable, day"),
        ("a remark\u00ad\nable day", "a remarkable day"),
        ("a well-\nknown day", "a well-known day"),
        ("my mother-in-\nlaw", "my mother-in-law"),
        ("the Anglo-\nSaxon way", "the Anglo-Saxon way"),
        ("both pre-\nand post-war", "both pre- and post-war"),
    ],
)
def test_a_word_broken_at_a_line_end(text, said):
    assert with_pauses(text) == [said]


def test_a_rejoined_word_points_at_both_its_parts():
    assert [(w.written, w.start) for w in words_of("so re-\nmade it")][1] == ("re-\nmade", 3)


def test_a_long_run_of_markup_is_crossed_in_steps():
    splitter = segmenter()
    splitter.feed("[laugh]" * 2000)
    assert splitter.next_segment().pause == 0
    assert splitter.pending > 10_000
    assert texts_of("[laugh]" * 300 + "Go.") == ["Go."]


def test_measuring_leaves_out_markup():
    assert measure('<think>abc</think><p>Go [pause:2s] on<break time="1s"/></p>') == (4, 3, 1)

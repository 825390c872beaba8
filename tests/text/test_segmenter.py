import pytest

from sonorant.engines.catalogue import find_model
from sonorant.errors import InvalidInput
from sonorant.text.characters import spoken_size
from sonorant.text.segment import SegmentSizes
from tests.text.reading import SIZES, drain, segmenter, segments_of, spoken, texts_of, words_of

KOKORO_SIZES = find_model("kokoro").segment_sizes
RAMBLE = (
    "The quick brown fox jumps over the lazy dog and then runs far away into the deep dark "
    "forest where nobody can find it again."
)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Sure. " + "word " * 300, "Sure."),
        ("Well, I think that, on the whole, it works.", "Well, I think that,"),
        ("Yes, of course it does.", "Yes, of course it does."),
        (RAMBLE, "The quick brown fox jumps over the lazy dog"),
        ("今天的天气非常好，我们去公园散步吧。", "今天的天气非常好，"),
    ],
)
def test_the_first_segment_is_short(text, first):
    assert texts_of(text)[0] == first


@pytest.mark.parametrize(
    "sentence",
    [
        "Sure.",
        "Well, I think that, on the whole, it works.",
        "Nobody in the village could remember when the old mill had last turned its wheel.",
        RAMBLE,
        "word " * 39 + "ends.",
        "今天的天气非常好，我们去公园散步吧。",
    ],
    ids=["short", "commas", "15 words", "past the first limit", "200 characters", "Chinese"],
)
def test_a_first_sentence_that_has_arrived_is_one_segment(sentence):
    whole = segmenter(KOKORO_SIZES)
    whole.feed(sentence)
    whole.flush()
    assert [segment.text for segment in drain(whole)] == [sentence]
    assert texts_of(f"{sentence} Yes. No.", sizes=KOKORO_SIZES) == [sentence, "Yes.", "No."]
    live = segmenter(KOKORO_SIZES)
    for character in f"{sentence} ":
        live.feed(character)
    assert live.next_segment().text == sentence


def test_a_whole_first_sentence_keeps_the_break_after_it():
    segments = segments_of(f'{RAMBLE[:-1]}<break time="1s"/>Go', sizes=KOKORO_SIZES)
    assert [(s.text, s.pause) for s in segments] == [(RAMBLE[:-1], 1), ("Go", None)]


@pytest.mark.parametrize(
    "sentence",
    [
        "word " * 39 + "stops.",
        f"When all is said, {RAMBLE[:-1]} and {RAMBLE}",
        f"{RAMBLE[:-1]} and {RAMBLE}",
        "It costs " + "$777.77 or " * 5 + "more.",
        "今天的天气非常好，" * 9 + "走吧。",
    ],
    ids=["201 characters", "a comma", "no comma", "long only when spoken", "Chinese"],
)
def test_a_very_long_first_sentence_is_still_cut_early(sentence):
    texts = texts_of(f"{sentence} ", sizes=KOKORO_SIZES)
    assert texts[0] == texts_of(sentence)[0]
    assert spoken_size(texts[0]) <= KOKORO_SIZES.first


def test_a_whole_first_sentence_is_never_past_the_longest_size():
    sizes = SegmentSizes(first=20, longest=60, growth=4.0, whole_first_sentence=200)
    assert max(map(len, texts_of(f"{RAMBLE} ", sizes=sizes))) <= 60


def test_live_text_is_spoken_from_its_first_clause():
    splitter = segmenter(KOKORO_SIZES)
    splitter.feed("Well, I think that, on the ")
    assert splitter.next_segment().text == "Well, I think that,"
    splitter.feed("whole, it works. ")
    assert splitter.next_segment().text == "on the whole, it works."


@pytest.mark.parametrize("sizes", [SIZES, KOKORO_SIZES])
def test_live_text_is_spoken_long_before_its_first_sentence_ends(sizes):
    splitter = segmenter(sizes)
    for word in RAMBLE.split()[:15]:
        splitter.feed(f"{word} ")
    assert splitter.next_segment().text == "The quick brown fox jumps over the lazy dog"


@pytest.mark.parametrize(
    "sentence", ["It costs $5. ", "Is it 3? ", 'He said "go." ', "你好。", "# Plan\n", "Two\n\n"]
)
def test_a_complete_sentence_does_not_wait_for_the_next(sentence):
    splitter = segmenter()
    splitter.feed(f"Hello.\n\n{sentence}")
    assert sum(bool(segment.words) for segment in drain(splitter)) == 2
    assert splitter.pending == 0


def test_a_segment_has_the_words_around_it_in_its_sentence():
    first, second, third = segments_of(f"{RAMBLE} Go.")
    assert (first.before, first.after) == ("", "and then runs far away")
    assert (second.before, second.after) == (first.text, "")
    assert (third.before, third.after) == ("", "")


def test_a_number_waits_for_its_decimals():
    splitter = segmenter()
    splitter.feed("Pay $3.")
    assert splitter.next_segment() is None
    assert splitter.pending == 7
    splitter.feed("50. ")
    assert splitter.next_segment().text == "Pay three dollars fifty."


def test_a_flush_divides_the_text_even_when_it_is_read_later():
    splitter = segmenter()
    for piece in ("Take 3", "5 more"):
        splitter.feed(piece)
        splitter.flush()
    assert [segment.text for segment in drain(splitter)] == ["Take three", "five more"]


def test_only_the_segment_asked_for_is_taken():
    splitter = segmenter()
    splitter.feed("Sure." + " More of 42." * 1000)
    splitter.next_segment()
    assert splitter.pending == 12_000


def test_later_segments_grow_with_the_text_before_them():
    texts = texts_of("ab cd ef gh " * 100, sizes=SegmentSizes(first=20, longest=200, growth=2.0))
    for index, text in enumerate(texts):
        assert len(text) <= min(200, max(20, 2 * sum(map(len, texts[:index]))))
    assert max(map(len, texts)) > 170


def test_a_long_sentence_is_cut_at_a_clause():
    clause = "the river runs past the mill and under the bridge before it turns to the sea,"
    assert all(text.endswith(",") for text in texts_of("Go on. " + f"{clause} " * 12)[1:])


@pytest.mark.parametrize(
    "text",
    [
        "word " * 200,
        "a" * 5000,
        "好" * 1000,
        "-Part Two-\n\n* * *\n\n" + "This is one of thirty sentences. " * 30,
        "(" * 3000 + "x" + ")" * 3000 + "y",
    ],
    ids=["no punctuation", "one word", "Chinese", "odd lines", "brackets"],
)
def test_nothing_is_lost_and_no_segment_is_too_long(text):
    texts = texts_of(text)
    assert max(map(spoken_size, texts)) <= SIZES.longest
    assert list(filter(str.isalnum, "".join(texts))) == list(filter(str.isalnum, text))


def test_a_huge_number_is_read_digit_by_digit():
    texts = texts_of("7" * 5000)
    assert max(map(len, texts)) <= SIZES.longest
    assert " ".join(texts).split() == ["seven"] * 5000


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("text", ["", "   ", "\n\n", "\x00\u200b", "\ud83d"])
def test_a_blank_text_gives_no_segments(text, normalize):
    assert segments_of(text, normalize=normalize) == []


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("text", ["?!", "😊", "...", "---", "* * *", "。", "<speak></speak>"])
def test_nothing_to_say_gives_a_short_silence(text, normalize):
    assert [(s.text, s.pause) for s in segments_of(text, normalize=normalize)] == [("", 0.2)]


def test_each_flush_of_nothing_gives_a_short_silence():
    splitter = segmenter()
    for piece in ("Hi. 😊", "😊", " ", "..."):
        splitter.feed(piece)
        splitter.flush()
    assert [(s.text, s.pause) for s in drain(splitter)] == [("Hi.", None), ("", 0.2), ("", 0.2)]


@pytest.mark.parametrize("junk", ["😀 ", ". ", "- ", "。", "<b> ", "&nbsp; "])
def test_a_long_run_of_nothing_is_crossed_in_steps(junk):
    text = junk * 1000 + "Go."
    splitter = segmenter()
    splitter.feed(text)
    assert splitter.next_segment().pause == 0
    assert splitter.pending >= len(text) / 2
    assert segments_of(*text) == segments_of(text)
    assert spoken(text) == "Go."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Is it ready? No. Try No. 4.", ["Is it ready?", "No.", "Try number four."]),
        ("Ask Dr. Lee. She knows.", ["Ask Doctor Lee.", "She knows."]),
        ("Come at 5 p.m. Bring tea.", ["Come at five P M.", "Bring tea."]),
        ("Come at 5 p.m. today.", ["Come at five P M today."]),
        ("J. K. Rowling has plan B. It works.", ["J K Rowling has plan B.", "It works."]),
        ("他说：“你好。”然后走了。", ["他说：“你好。”", "然后走了。"]),
        ("# Plan\n**Buy** [milk](https://example.com/a)", ["Plan.", "Buy milk."]),
        ("One line\r\nwrapped\r\n\r\nNext", ["One line wrapped.", "Next"]),
        ("- eggs\n- fresh\n  milk\nThanks", ["eggs.", "fresh milk.", "Thanks."]),
        ("1. Mix\n2. Bake", ["one, Mix.", "two, Bake."]),
        ("## 1. Mix\n**2. Bake**", ["one, Mix.", "two, Bake."]),
        ("Pick\na) tea\nb) milk", ["Pick.", "A, tea.", "B, milk."]),
        ("Speed: 11\nTotal: 47", ["Speed: eleven.", "Total: forty-seven"]),
        ("It was\n42. Good.", ["It was forty-two.", "Good."]),
        ("| a | b |\n|---|---|\n| 1 | 2 |", ["a, b.", "one, two."]),
        ("今天天\n气好。", ["今天天气好。"]),
    ],
)
def test_sentence_ends(text, expected):
    assert texts_of(text) == expected


@pytest.mark.parametrize(
    "sentence",
    [
        "It opens at 10 a.m. ET on weekdays.",
        "Come at 9 p.m. Friday.",
        "Add 2 Tbsp. sugar.",
        "Apple Inc. (NASDAQ: AAPL) rose.",
        "Acme Corp. CEO Jo Lee left.",
        "In Sept. we left.",
        "It is 30 in. deep.",
        "Come on Sun. at 4.",
        "'MR. HOLMES left.",
        "Fruit (figs, pears, etc.) is sweet.",
        "See Vol. III first.",
        "It cost 2s. 6d. in all.",
        '"Why?" he asked.',
        "“Stop!” Mr. Lee shouted.",
        '"_Now?_" I said.',
        "It works (really!) and is free.",
    ],
)
def test_a_stop_inside_a_sentence_does_not_end_it(sentence):
    assert len(texts_of(f"Go. {sentence} Go.")) == 3


@pytest.mark.parametrize(
    "text",
    [
        '"Why?" He left.',
        '"Why?" Tom looked up.',
        '"Why?" "Because."',
        "No. I think not.",
        "Bring tea etc. (That is all.)",
        "It was in Sept. We left.",
    ],
)
def test_a_stop_that_only_looks_like_those_ends_its_sentence(text):
    assert len(texts_of(f"Go. {text}")) == 3


def test_words_point_into_the_original_text():
    words = words_of("Pay **$3.50,** walk 5\nkm 😀 home.")
    assert [(word.written, word.start, word.spoken) for word in words] == [
        ("Pay", 0, "Pay "),
        ("$3.50,", 6, "three dollars fifty,"),
        ("walk", 15, "walk "),
        ("5\nkm", 20, "five kilometers "),
        ("home.", 27, "home."),
    ]


def test_without_normalising_the_text_stays_as_written():
    text = "Dr. Lee pays $3.50 + **tax** at 9:05."
    assert spoken(text, normalize=False) == text


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("tag", "seconds"),
    [
        ('<break time="500ms"/>', 0.5),
        ("<break time='1.5s' />", 1.5),
        ('<BREAK time="10s">', 10),
        ('<break strength="strong"/>', 1),
        ("<break/>", 0.5),
    ],
)
def test_a_break_is_a_pause(tag, seconds, normalize):
    segments = segments_of(*f"Wait{tag}go", normalize=normalize)
    assert [(s.text, s.pause) for s in segments] == [("Wait", seconds), ("go", None)]


def test_a_break_without_words_before_it_is_a_segment():
    segments = segments_of('<break time="1s"/><break time="2s"/>Go')
    assert [(s.text, s.pause) for s in segments] == [("", 1), ("", 2), ("Go", None)]


@pytest.mark.parametrize(
    ("value", "cause"),
    [("soon", "malformed"), ("5", "malformed"), ("-1s", "malformed"), ("11s", "limit of 10 s")],
)
def test_a_bad_break_is_refused_as_it_is_fed(value, cause):
    splitter = segmenter()
    with pytest.raises(InvalidInput, match=cause):
        splitter.feed(f'Hello. <break time="{value}"/>')
    assert splitter.pending == 0


def test_an_unfinished_break_is_refused_at_the_flush():
    with pytest.raises(InvalidInput, match="malformed"):
        segments_of('Hello <break time="1s"')


def test_text_that_only_resembles_a_break_is_spoken():
    assert spoken("Visit the <break room> at <breakfast") == "Visit the break room at breakfast"

import wave
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
from typer.testing import CliRunner

from sonorant.audio.decode import decode
from sonorant.cli import app
from sonorant.engines import catalogue
from sonorant.errors import NoImprovement
from sonorant.text.segment import Pronunciation
from tests.support.fakes import FAKE_MODEL, SECONDS_PER_WORD, fake_synthesizer, reference_wav
from tests.support.serving import serving

TEXT = "One two three four five."
LONG_TEXT = "This sentence has six plain words. " * 8
TERMINAL = {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm"}


def files():
    return sorted(path.name for path in Path().iterdir())


def test_a_wav_and_a_flac_have_true_sizes(run, place):
    for name in ("out.wav", "out.flac"):
        result = run("say", TEXT, "-o", name, "--sample-rate", "16000", *place.flags)
        assert result.output == ""
    frames = round(5 * SECONDS_PER_WORD * 16_000)
    with wave.open("out.wav") as file:
        assert (file.getframerate(), file.getnframes()) == (16_000, frames)
    assert soundfile.info("out.flac").frames == frames


@pytest.mark.parametrize(("name", "magic"), [("a.MP3", b"\xff"), ("a.ogg", b"OggS")])
def test_the_format_is_the_extensions(run, name, magic):
    run("say", TEXT, "-o", name)
    audio = Path(name).read_bytes()
    assert audio.startswith(magic)
    assert decode(audio, max_seconds=9).seconds == pytest.approx(0.5, abs=0.1)


def test_a_dash_streams_to_standard_output(run, place):
    piped = run("say", TEXT, "-o", "-", *place.flags).stdout_bytes
    run("say", TEXT, "-o", "out.wav", *place.flags)
    assert (piped[:4], piped[44:]) == (b"RIFF", Path("out.wav").read_bytes()[44:])
    telephone = run("say", TEXT, "-o", "-", "--format", "mulaw", *place.flags).stdout_bytes
    assert len(telephone) == round(5 * SECONDS_PER_WORD * 8000)
    assert "-" not in files()


def test_the_bitrate_sets_the_size_of_a_lossy_file(run, fail, place):
    for kbit in ("32", "128"):
        run("say", LONG_TEXT, "-o", f"{kbit}.mp3", "--bitrate", kbit, *place.flags)
    assert Path("128.mp3").stat().st_size / Path("32.mp3").stat().st_size == pytest.approx(4, 0.05)
    assert "is for mp3 and opus" in fail("say", TEXT, "-o", "a.wav", "--bitrate", "64")


def test_no_text_is_too_long_without_a_server(run, here):
    run("say", f"First.{' ' * 200_000}Last.", "-o", "out.wav")
    assert here.engine.spoken[-1] == "First. Last."


def test_the_flags_for_how_to_speak_reach_the_model(run, place):
    flags = ["--speed", "1.25", "--seed", "7", "--language", "fr", "--voice", "ben"]
    flags += ["--instructions", "Warmly."]
    run("say", "Bonjour.", "-o", "out.wav", *flags, *place.flags)
    utterance = place.engine.utterances[-1]
    assert (utterance.spec.speed, utterance.spec.seed) == (1.25, 7)
    assert utterance.spec.instructions == "Warmly."
    assert utterance.segments[0].language == "fr"
    assert utterance.spec.voice == place.engine.find_style("ben")


def test_text_is_the_same_speech_however_it_was_saved(run):
    saved = "One two three\r\nfour five.\r\n"
    Path("16.txt").write_text(saved, "utf-16", newline="")
    Path("bom.txt").write_text(saved, "utf-8-sig", newline="")
    run("say", TEXT, "-o", "0.wav")
    run("say", "--file", "16.txt", "-o", "1.wav")
    run("say", "--file", "bom.txt", "-o", "2.wav")
    run("say", "-o", "3.wav", input=saved.encode("utf-16"))
    run("say", "--file", "-", "-o", "4.wav", input=saved)
    assert len({Path(f"{number}.wav").read_bytes() for number in range(5)}) == 1


def test_references_take_their_text_from_a_lab_a_flag_or_the_recogniser(run, place):
    def transcripts():
        given = [spec.references for spec in place.engine.prepared if spec.references][-1]
        return [reference.transcript[0].text for reference in given]

    Path("OTHER.WAV").write_bytes(reference_wav(pitch=220))
    Path("OTHER.lab").write_text("From the\r\nlab.", "utf-16", newline="")
    say = ["say", TEXT, "-o", "out.wav", "--reference", "me.wav", "--reference", "OTHER.WAV"]
    run(*say, *place.flags)
    assert transcripts() == [place.recogniser.text, "From the lab."]
    run(*say, "--reference-text", "First.", "--reference-text", "Second.", *place.flags)
    assert transcripts() == ["First.", "Second."]


def test_a_lexicon_changes_a_reading(run, here):
    Path("words.txt").write_text("nginx = engine ex\n")
    run("say", "Restart nginx.", "-o", "out.wav", "--lexicon", "words.txt")
    assert here.engine.spoken[-1] == "Restart engine ex."


@pytest.mark.parametrize("audio", ["out.wav", "out.flac"])
def test_subtitles_show_the_text_as_written(run, place, audio):
    for name in ("out.srt", "out.vtt"):
        run("say", "Pay $3.50 today. Thanks.", "-o", audio, "--subtitles", name, *place.flags)
    assert Path("out.srt").read_text() == (
        "1\n00:00:00,000 --> 00:00:00,300\nPay $3.50 today.\n\n"
        "2\n00:00:00,300 --> 00:00:00,400\nThanks.\n"
    )
    assert Path("out.vtt").read_text().startswith("WEBVTT\n\n00:00:00.000 --> 00:00:00.300\nPay")


def test_only_long_text_on_a_terminal_has_a_progress_bar(run, place):
    assert "100%" in run("say", LONG_TEXT, "-o", "a.wav", *place.flags, env=TERMINAL).stderr
    assert run("say", LONG_TEXT, "-o", "a.wav", *place.flags).output == ""
    assert run("say", TEXT, "-o", "a.wav", *place.flags, env=TERMINAL).output == ""


def test_a_model_without_timestamps_speaks_but_refuses_subtitles(run, fail, here, monkeypatch):
    model = replace(FAKE_MODEL, name="plain", capabilities=("speech",))
    monkeypatch.setattr(catalogue, "MODELS", (model,))
    say = ["say", LONG_TEXT, "-o", "out.wav"]
    assert "cannot time" in fail(*say, "--subtitles", "out.srt", "--model", "plain")
    assert here.loads == []
    with fake_synthesizer(Path("voices"), model=model) as synthesizer, serving(synthesizer) as url:
        assert "cannot time" in fail(*say, "--subtitles", "out.srt", "--url", url)
        run(*say, "--url", url)
    assert soundfile.info("out.wav").duration == pytest.approx(48 * SECONDS_PER_WORD)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to say"),
        (["Привет"], "Cyrillic"),
        (["caf\udce9"], "valid"),
        (["Hi.", "--file", "junk.wav"], "not both"),
        (["--file", "[bold]none[/].txt"], "[bold]none[/].txt"),
        (["--file", "me.wav"], "not plain text"),
        (["Hi.", "-o", "out.txt"], "no audio format"),
        (["Hi.", "-o", "none/out.wav"], "no folder none"),
        (["Hi.", "-o", "me.wav", "--reference", "me.wav"], "also an input"),
        (["Hi.", "--subtitles", "out.ass"], "no subtitle format"),
        (["Hi.", "--subtitles", "none/out.srt"], "no folder none"),
        (["Hi.", "--reference", "none.wav"], "none.wav: No such file"),
        (["Hi.", "--reference", "junk.wav"], "junk.wav: The audio is not in a known format"),
        (["Hi.", "--reference", "empty.wav"], "empty.wav: the file is empty"),
        (["Hi.", "--reference", "me.wav", "--voice", "ada"], "not both"),
        (["Hi.", "--reference-text", "Hi."], "for each --reference"),
        (["Hi.", "--refine"], "needs --reference"),
        (["Hi.", "--refine", "--voice", "me", "--model", "cosyvoice2"], "can: kokoro"),
        (["Hi.", "--speed", "9"], "--speed"),
        (["Hi.", "--speed", "nan"], "--speed"),
        (["Hi.", "--sample-rate", "5"], "sample rate"),
        (["Hi.", "--language", "tlh"], "'tlh'"),
        (["Hi.", "--lexicon", "junk.wav"], "line 1"),
        (["Hi.", "--model", "nobody"], "neither a folder nor a known model"),
        (["Hi.", "--precision", "fp4"], "--precision"),
        (["Hi.", "--url", "localhost:8080"], "not a URL"),
        (["Hi.", "--url", "localhost:8080", "--no-compile"], "cannot go with --url"),
    ],
)
def test_a_mistake_is_one_line_before_the_model_loads(fail, here, arguments, cause):
    Path("junk.wav").write_text("junk")
    Path("empty.wav").touch()
    before = files()
    assert cause in fail("say", "-o", "out.wav", *arguments)
    assert here.loads == []
    assert files() == before


def test_an_unknown_voice_is_named_as_typed(fail, place):
    assert "'[/red]'" in fail("say", TEXT, "-o", "out.wav", "--voice", "[/red]", *place.flags)


def test_a_failure_half_way_keeps_the_old_output(fail, place):
    Path("out.wav").write_bytes(b"old")
    place.engine.fail_on_block = 30
    fail("say", LONG_TEXT, "-o", "out.wav", "--subtitles", "out.srt", *place.flags)
    assert files() == ["me.wav", "out.wav"]
    assert Path("out.wav").read_bytes() == b"old"


def test_a_dry_run_prints_the_reading_and_writes_nothing(run, place):
    text = 'Pay $3.50 today. <break time="2s"/> 我有12本书。'
    result = run("say", text, "--dry-run", "-o", "out.wav", *place.flags)
    assert result.stdout.splitlines()[:6] == [
        "[en] Pay three dollars fifty today.",
        "    Pay     Pay",
        "    $3.50   three dollars fifty",
        "    today.  today.",
        "[pause 2 s]",
        "[zh] 我有十二本书。",
    ]
    assert (result.stderr, files()) == ("", ["me.wav"])
    assert text not in place.engine.spoken


def test_a_dry_run_loads_no_model_that_has_no_phonemes_to_show(run, here):
    assert "two" in run("say", "2", "--dry-run", "--model", "higgs-audio-v2").stdout
    assert here.loads == []


def test_a_dry_run_prints_no_control_characters(run):
    printed = run("say", "[a\x1b]0;title\x07b](https://example.com) c\x9bd", "--dry-run").stdout
    assert printed.replace("\n", "").isprintable()


def test_speech_needs_an_output():
    result = CliRunner().invoke(app, ["say", TEXT])
    assert (result.exit_code, "--output" in result.stderr) == (2, True)


def test_stray_words_are_named_in_a_warning(run, place):
    text = "The word λόγος means reason, and שלום is a greeting."
    for flags in (["--dry-run"], ["-o", "out.wav"], ["-o", "out.flac", "--subtitles", "out.srt"]):
        (line,) = run("say", text, *flags, *place.flags).stderr.splitlines()
        assert line.startswith("Warning: ") and "λόγος" in line and "שלום" in line
    assert "[skipped] שלום" in run("say", text, "--dry-run", *place.flags).stdout


def test_refine_shows_progress_and_speaks_in_the_refined_voice(run, place):
    say = ["say", TEXT, "--reference", "me.wav", "--seed", "1", *place.flags]
    run(*say, "-o", "instant.wav")
    assert "Refining" in run(*say, "-o", "first.wav", "--refine", env=TERMINAL).stderr
    assert run(*say, "-o", "again.wav", "--refine").output == ""
    assert len(place.engine.refined) == 1
    instant, first, again = (Path(f"{n}.wav").read_bytes() for n in ("instant", "first", "again"))
    assert instant != first == again


@pytest.mark.parametrize("audio", ["out.wav", "out.flac"])
def test_refine_says_why_the_instant_voice_stayed(run, place, audio):
    place.engine.refinement_error = NoImprovement("it came no nearer")
    result = run("say", TEXT, "-o", audio, "--reference", "me.wav", "--refine", *place.flags)
    assert result.stderr == "Warning: the voice was not refined: it came no nearer\n"
    assert soundfile.info(audio).duration == pytest.approx(5 * SECONDS_PER_WORD)


def test_guessed_words_are_listed_once_each_as_lines_of_a_lexicon(run, fail, here, monkeypatch):
    model = replace(FAKE_MODEL, name="kokoro", capabilities=("speech", "phonemes"))
    monkeypatch.setattr(catalogue, "MODELS", (model,))
    here.engine.pronounce = lambda segment: [
        Pronunciation("zˈæks", guessed="Zax" in word.written) for word in segment.words
    ]
    text = "Ask Zax, then thank Zax."
    assert run("say", text, "--dry-run", "--guessed").stdout == "Zax = /zˈæks/\n"
    assert run("say", text, "--dry-run").stdout.count("(guessed)") == 2
    assert "needs --dry-run" in fail("say", text, "--guessed", "-o", "out.wav")

from pathlib import Path

from sonorant.errors import NoImprovement
from sonorant.voices.store import VoiceStore
from tests.support.fakes import HEARD, reference_wav

TERMINAL = {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm"}


def stored(voice_id):
    return VoiceStore(Path("references")).get(voice_id)


def test_add_list_and_remove_need_no_model(run, fail, place, here):
    Path("me.lab").write_text("From the lab.")
    run("voices", "add", "小明", "me.wav", *place.flags)
    run("voices", "add", "[bold]me", "me.wav", "--text", "From the flag.", *place.flags)
    assert stored("小明").files[0].text == "From the lab."
    assert stored("[bold]me").files[0].text == "From the flag."
    assert run("voices", "list", *place.flags).stdout == "[bold]me\n小明\n"
    assert "'[bold]me'" in run("voices", "remove", "[bold]me", *place.flags).stdout
    assert run("voices", "list", *place.flags).stdout == "小明\n"
    assert "no voice '[bold]me'" in fail("voices", "remove", "[bold]me", *place.flags)
    assert here.loads == []


def test_a_missing_transcript_is_filled_in_and_the_voice_speaks(run, place):
    run("voices", "add", "me", "me.wav", *place.flags)
    assert stored("me").files[0].text == HEARD
    run("say", "Hi.", "--voice", "me", "-o", "stored.wav", *place.flags)
    run("say", "Hi.", "--reference", "me.wav", "-o", "given.wav", *place.flags)
    assert Path("stored.wav").read_bytes() == Path("given.wav").read_bytes()


def test_refining_shows_progress_and_ends_with_the_style_stored(run, place):
    result = run("voices", "add", "me", "me.wav", "--refine", *place.flags, env=TERMINAL)
    assert "Refining" in result.stderr
    assert "100%" in result.stderr
    assert stored("me").styles
    assert not stored("me").wants_refinement


def test_a_failed_refinement_is_an_error_that_keeps_the_voice(fail, place):
    place.engine.refinement_error = RuntimeError("diverged")
    line = fail("voices", "add", "me", "me.wav", "--refine", *place.flags)
    assert "added but not refined" in line
    assert "diverged" in line
    assert not stored("me").styles


def test_a_stored_voice_is_refined_or_says_why_not(run, fail, place, here):
    run("voices", "add", "me", "me.wav", "--text", "Hi.", *place.flags)
    assert "no voice 'you'" in fail("voices", "refine", "you", *place.flags)
    assert here.loads == []
    place.engine.refinement_error = NoImprovement("no nearer")
    assert "'me' was not refined: no nearer" in fail("voices", "refine", "me", *place.flags)
    place.engine.refinement_error = None
    result = run("voices", "refine", "me", *place.flags, env=TERMINAL)
    assert (result.stdout, "100%" in result.stderr) == ("Refined voice 'me'.\n", True)
    assert stored("me").styles


def test_without_a_server_adding_leaves_the_refinement_to_one(run, here):
    run("voices", "add", "never", "me.wav", "--no-refine")
    result = run("voices", "add", "me", "me.wav")
    assert f"me.wav says: {HEARD}" in result.stdout
    assert "voices refine" in result.stdout
    assert (stored("me").refine_unasked, stored("never").refine_unasked) == (True, False)
    run("say", "Hi.", "--voice", "me", "-o", "a.wav")
    assert here.engine.refined == []


def test_without_a_server_a_refined_voice_is_refined_again_at_once(run):
    run("voices", "add", "me", "me.wav", "--refine")
    assert "Added to and refined" in run("voices", "add", "me", "me.wav", "--append").stdout
    assert (len(stored("me").files), bool(stored("me").styles)) == (2, True)


def test_a_voice_takes_several_clips_at_once_or_later(run, fail, place):
    Path("brief.wav").write_bytes(reference_wav(seconds=1.2))
    result = run("voices", "add", "me", "me.wav", "brief.wav", *place.flags)
    assert "reference 2 is too short" in result.stderr
    assert "`append`" in fail("voices", "add", "me", "me.wav", *place.flags)
    assert "each clip" in fail("voices", "add", "you", "me.wav", "me.wav", "--text", "Hi.")
    run("voices", "add", "me", "me.wav", "--text", "Again.", "--append", "--refine", *place.flags)
    assert [file.text for file in stored("me").files] == [HEARD, HEARD, "Again."]
    result = run("voices", "list", *place.flags)
    assert (result.stdout, result.stderr) == ("me\n", "Refined: 'me'\n")


def test_mistakes_are_found_before_the_model_loads(run, fail, place, here):
    Path("junk.wav").write_text("junk")
    run("voices", "add", "me", "me.wav", "--text", "Hi.", *place.flags)
    for voice_id, clip, cause in [
        ("me", "me.wav", "already exists"),
        ("../out", "me.wav", "cannot be a voice id"),
        ("new", "none.wav", "No such file"),
        ("new", "junk.wav", "not in a known format"),
    ]:
        assert cause in fail("voices", "add", voice_id, clip, "--refine", *place.flags)
    assert here.loads == []


def test_the_folder_comes_from_the_flag_then_the_environment(run):
    environment = {"SONORANT_VOICES": "theirs"}
    run("voices", "add", "a", "me.wav", "--text", "Hi.", env=environment)
    run("voices", "add", "b", "me.wav", "--text", "Hi.", "--voices", "ours", env=environment)
    assert run("voices", "list", "--voices", "theirs").stdout == "a\n"
    assert run("voices", "list", "--voices", "ours").stdout == "b\n"


def test_a_damaged_voice_is_listed_with_a_warning(run):
    run("voices", "add", "me", "me.wav", "--text", "Hi.")
    Path("references/me/voice.json").write_text("{")
    result = run("voices", "list")
    assert result.stdout == "me\n"
    assert "voice.json" in result.stderr


def test_the_whole_list_describes_the_built_in_voices(run, place, here):
    run("voices", "add", "me", "me.wav", "--text", "Hi.", "--no-refine", *place.flags)
    default, *_, last = run("voices", "list", "--all", *place.flags).stdout.splitlines()
    assert default.split()[1] == "built-in"
    assert "woman" in default
    assert last.split() == ["me", "stored", "instant"]
    assert here.loads == []

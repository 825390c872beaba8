"""In headless Chromium: clips, stored voices, a visitor's work, and following the server."""

import io
import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from sonorant.audio.decode import decode
from sonorant.errors import NoImprovement
from tests.playground.visit import as_file
from tests.support.fakes import (
    DEADLINE,
    HEARD,
    FakeSynthesizer,
    fake_synthesizer,
    reference_wav,
    timbre,
    wait_until,
)
from tests.support.serving import serving

OPEN_THE_MICROPHONE_LATE = """() => {
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (options) => {
    await new Promise((resolve) => (window.allow = resolve));
    delete navigator.mediaDevices.getUserMedia;
    return (window.stream = await open(options));
  };
}"""
FINISH_AT_ONCE = """(button) => new MutationObserver((_, observer) => {
  observer.disconnect();
  button.click();
}).observe(button, { subtree: true, childList: true })"""


def titles(synthesizer):
    return {voice.id: voice.details.title for voice in synthesizer.voices.stored()}


def encoded(samples, kind="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, 16_000, format=kind)
    return file.getvalue()


def stored_seconds(synthesizer, voice_id):
    """The tests tell recordings apart by their lengths."""
    return [soundfile.info(file.path).duration for file in synthesizer.voices.get(voice_id).files]


def test_speak_and_save_wait_for_the_check_and_no_unusable_clip_replaces_a_good_one(
    tmp_path, visit
):
    with (
        fake_synthesizer(tmp_path, max_reference_seconds=10) as synthesizer,
        serving(synthesizer, max_body_bytes=600_000) as url,
        visit(url) as ui,
    ):
        engine = synthesizer.engine
        ui.refusals = {400, 413}
        ui.ready().radio("From a recording").check()
        ui.start("Nobody.")
        ui.warns("Upload or record a clip first")
        ui.load_clip("me.wav")
        ui.save_voice("   ")
        ui.warns("Give the voice a name first")

        with ui.holding("/v1/tts") as checking:
            ui.upload(as_file("silent.wav", encoded(np.zeros(32_000))))
            checking()
            ui.says("Checking silent.wav")
            ui.save_voice("other")
            ui.start("Who is this?")
            ui.says("Checking the clip")
        expect(ui.page.get_by_role("alert").filter(has_text="is silent")).to_have_count(3)
        ui.has_clip("me.wav")
        assert (titles(synthesizer), ui.calls("/v1/tts")) == ({}, 2)

        for content, refusal in (
            (b"", "is empty"),
            (b"not audio", "That file is not audio"),
            (reference_wav(seconds=0.2), "too short"),
            (reference_wav(seconds=11), "longer than"),
            (bytes(450_001), "this server takes up to 0.45 MB"),
        ):
            ui.upload(as_file("bad.wav", content))
            ui.warns(refusal)
            ui.has_clip("me.wav")

        speech, _ = soundfile.read(io.BytesIO(reference_wav()))
        ui.load_clip("loud.wav", encoded(np.clip(25 * speech, -1, 1)))
        ui.says("is clipped: record at a lower level")

        other, _ = soundfile.read(io.BytesIO(reference_wav(220, seconds=3)))
        with ui.holding("/v1/tts") as checking:
            ui.upload(as_file("other.aiff", encoded(other, "AIFF")))  # which Chromium cannot play
            checking()
            ui.start("Who is this?")
            ui.save_voice("other")
            expect(ui.button("Saving…")).to_be_visible()
            assert ui.calls("/references/add") == 0
        ui.says("“other” is saved")
        ui.says(re.compile("Done in.*other.aiff"))
        assert stored_seconds(synthesizer, "other") == [3]
        ui.button("Instant").click()
        ui.says("other, instant")
        asked, by_name = (timbre(each.spec.voice) for each in engine.utterances if each.text)
        assert asked == by_name


@pytest.mark.parametrize("refine_voices", [True])
def test_a_saved_voice_is_refined_compared_and_given_another_recording(
    ui, synthesizer, engine, store
):
    ui.refusals = {404}
    ui.load_clip()
    ui.field("Transcript").fill("My own words.")
    ui.speak("In my voice.")
    assert synthesizer.recogniser.asked == []

    expect(ui.page.get_by_text("refined in the background")).to_be_visible()
    engine.hold_refinement = True
    ui.save_voice("Zoë & me")
    expect(ui.radio("Zoë & me")).to_be_checked()
    ui.says("Refining: 50%")
    assert synthesizer.voices.get("Zoë & me").files[0].text == "My own words."
    expect(ui.page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
    expect(ui.button("Refined")).to_be_disabled()
    engine.hold_refinement = False
    ui.come_back()
    ui.says("has been refined")
    for kind in ("Refined", "Instant"):
        ui.button(kind).click()
        ui.says(f"Zoë & me, {kind.lower()}")
    first, refined, instant = (timbre(each.spec.voice) for each in engine.utterances if each.text)
    assert timbre(engine.find_style("ada")) != first == instant != refined

    ui.load_clip("more.wav", reference_wav(seconds=3))
    ui.save_voice("Zoë & me")
    ui.answer("Add")
    ui.says("The recording is added to “Zoë & me”")
    assert stored_seconds(synthesizer, "Zoë & me") == [2, 3]
    ui.button("Recording").click()
    expect(ui.figure("Length")).to_have_text(re.compile(r"^5\.\d s"))

    synthesizer.voices.delete("Zoë & me")
    other = reference_wav(220, seconds=4)
    store("Zoë & me", audio=other)  # another client gives the name to another speaker
    ui.come_back()
    ui.radio("Zoë & me").check()
    ui.button("Recording").click()
    expect(ui.figure("Length")).to_have_text("4.0 s")
    name, wav = ui.download()
    assert name == "recording.wav"
    heard, stored = (
        decode(each, max_seconds=5, sample_rate=16_000).samples for each in (wav, other)
    )
    assert np.corrcoef(heard[:60_000], stored[:60_000])[0, 1] > 0.99
    ui.radio("ben").check()
    expect(ui.button("Recording")).to_be_hidden()


@pytest.mark.parametrize("refine_voices", [True])
def test_nothing_records_or_plays_out_of_sight_and_a_slip_costs_no_clip(ui, synthesizer):
    ui.refusals = {400}
    ui.load_clip()
    ui.page.context.grant_permissions([])
    ui.button("Record").click()
    ui.warns("The microphone was refused")

    player = ui.page.get_by_label("The recording")
    player.evaluate("(audio) => Object.assign(audio, { loop: true }).play()")
    ui.radio("Library").check()
    expect(player).to_have_js_property("paused", True)

    ui.page.evaluate(OPEN_THE_MICROPHONE_LATE)
    ui.record()
    ui.radio("Library").check()
    ui.page.evaluate("allow()")
    wait_until(lambda: ui.page.evaluate("window.stream?.active === false"))
    ui.radio("From a recording").check()
    ui.has_clip("me.wav")
    ui.has_no_alerts()

    ui.button("Record").evaluate(FINISH_AT_ONCE)
    ui.record()
    ui.warns(re.compile("is empty|not audio|too short"))
    ui.has_clip("me.wav")

    ui.button("Record").click()
    ui.button("Finish").dispatch_event("click", {"detail": 2})  # the rest of a double click
    ui.finish_recording()
    ui.speak("From the microphone.")
    assert synthesizer.recogniser.asked[0].clip.seconds > 1
    synthesizer.engine.refinement_error = NoImprovement("the instant voice stays <b>as it is</b>")
    ui.save_voice("me")
    ui.says("Not refined: the instant voice stays <b>as it is</b>")
    expect(ui.button("Refined")).to_be_disabled()
    assert synthesizer.voices.get("me").files[0].text == HEARD


def test_a_voice_is_renamed_and_deleted_once_that_is_confirmed(ui, synthesizer, store):
    ui.refusals = {400, 404, 409, "ERR_FAILED"}
    expect(ui.button("Delete")).to_be_hidden()
    store("mine")
    store("0a1b", "Narrator")
    ui.come_back()
    ui.radio("mine").check()
    ui.button("Rename").click()
    for name, refusal in {" ": "Give the voice a name", "a/b": "cannot be a name"}.items():
        ui.answer("Rename", name)
        ui.warns(refusal)
    ui.answer("Rename", "0a1b")
    ui.warns("There is already a voice named '0a1b'")
    ui.field("New name").fill("Zoë")
    ui.page.keyboard.press("Enter")
    expect(ui.radio("Zoë")).to_be_checked()
    expect(ui.radio("Zoë")).to_be_focused()

    ui.radio("Narrator").check()
    ui.button("Rename").click()
    # The change stands, even if the list cannot be fetched straight after it.
    ui.page.route("**/v1/audio/voices", lambda route: route.abort(), times=1)
    ui.answer("Rename", "Host")
    ui.says("“Narrator” is now “Host”")
    expect(ui.radio("Host")).to_be_checked()
    ui.button("Delete").click()
    ui.page.keyboard.press("Enter")  # the focus starts on Cancel
    expect(ui.button("Delete")).to_be_focused()
    assert titles(synthesizer) == {"Zoë": "", "0a1b": "Host"}

    ui.button("Delete").click()
    ui.answer("Delete")
    ui.says("“Host” is deleted")
    expect(ui.radio("ada")).to_be_focused()
    assert titles(synthesizer) == {"Zoë": ""}

    ui.radio("Zoë").check()
    synthesizer.voices.delete("Zoë")
    ui.says("“Zoë” is no longer on the server")
    ui.ready()


def test_taking_a_built_in_voices_name_asks_first(ui, synthesizer):
    ui.refusals = {404}
    ui.load_clip()
    ui.save_voice("ben")
    ui.answer("Cancel")
    expect(ui.button("Save voice")).to_be_focused()
    assert ui.calls("/references/add") == 0
    ui.save_voice("ben")
    ui.answer("Replace")
    ui.says("“ben” is saved")

    ui.button("Rename").click()
    ui.answer("Rename", "cleo")
    expect(ui.page.get_by_role("dialog", name="Replace the built-in “cleo”?")).to_be_visible()
    assert titles(synthesizer) == {"ben": ""}
    ui.answer("Replace")
    expect(ui.radio("ben A man")).to_be_visible()
    assert titles(synthesizer) == {"cleo": ""}


def test_work_outlasts_a_refusal_the_docs_and_a_reload(ui, engine):
    ui.refusals = {400}
    ui.radio("cleo").check()
    ui.page.get_by_label("Speed").fill("1.25")
    ui.page.get_by_label("Language").select_option("en-gb")
    ui.page.get_by_label("Pitch").fill("2")
    ui.load_clip("first.wav")
    ui.field("Transcript").fill("My own words.")
    ui.field("Keep it in the library").fill("me")
    ui.load_clip("second.wav", reference_wav(220))
    ui.says("Check that these are its words")
    ui.speak("In my voice.")
    audio = ui.download()
    ui.start("Привет")
    ui.warns("Cyrillic")
    assert ui.download() == audio

    ui.page.get_by_role("link", name="API docs").click()
    expect(ui.page.get_by_role("heading", name="Stored voices")).to_be_visible()
    for come_back in (ui.page.go_back, ui.page.reload):
        come_back()
        ui.has_clip("second.wav")
        ui.says("Done in")
        assert ui.download() == audio
        expect(ui.field("Text")).to_have_value("Привет")
        expect(ui.field("Transcript")).to_have_value("My own words.")
        expect(ui.field("Keep it in the library")).to_have_value("me")
    ui.speak("In my voice.")
    before, after = (
        (each.segments, each.spec.speed, each.spec.voice) for each in engine.utterances if each.text
    )
    assert before == after
    ui.radio("Library").check()
    expect(ui.radio("cleo")).to_be_checked()


def test_a_save_that_finishes_interrupts_neither_typing_nor_recording(ui, synthesizer):
    ui.refusals = {400}  # if the recording is cut very short
    gate = synthesizer.recogniser.load_gate
    gate.close()
    ui.load_clip()
    ui.save_voice("first")
    assert gate.reached.wait(DEADLINE)
    ui.field("Text").fill("Still typ")
    gate.open()
    expect(ui.radio("first")).to_be_checked()
    expect(ui.radio("first")).to_be_in_viewport()
    ui.page.keyboard.type("ing")
    expect(ui.field("Text")).to_have_value("Still typing")

    ui.radio("From a recording").check()
    with ui.holding("/references/add"):
        ui.save_voice("second")
        ui.record()
        ui.says("Recording: say")
    ui.says("“second” is saved")
    expect(ui.button("Finish")).to_be_focused()

    with ui.page.expect_event("dialog") as leaving:
        ui.page.once("dialog", lambda dialog: dialog.dismiss())
        ui.page.evaluate("location.reload()")
    assert leaving.value.type == "beforeunload"
    ui.radio("Library").check()
    expect(ui.radio("second")).to_be_checked()
    expect(ui.radio("second")).to_be_in_viewport()


def test_the_page_tells_the_truth_while_the_server_stops_and_warms_up_with_a_key(
    synthesizer, visit, tmp_path
):
    with ExitStack() as running, FakeSynthesizer(tmp_path / "later") as later:
        url = running.enter_context(serving(synthesizer))
        with visit(url) as ui:
            ui.refusals = {401, 404, 503, "ERR_"}
            assert "Authorization" not in ui.ready().copy("curl")
            ui.load_clip()
            ui.field("Transcript").fill("My own words.")
            running.close()
            ui.start("Anyone there?")
            ui.warns("The server did not answer")
            ui.says("Offline")

            running.enter_context(serving(later, listen=urlsplit(url).netloc, api_key="k3y"))
            ui.says("Warming up")
            ui.unlock("wrong")
            ui.warns("The API key is not valid")
            ui.unlock("k3y")
            expect(ui.button("Unlock")).to_be_hidden()
            ui.save_voice("early")
            ui.says("“early” is saved")
            ui.button("Rename").click()
            ui.answer("Rename", "earlier")
            ui.says("“early” is now “earlier”")
            assert titles(later) == {"earlier": ""}
            ui.button("Delete").click()
            ui.answer("Delete")
            ui.says("“earlier” is deleted")
            assert titles(later) == {}
            ui.start("Too soon.")
            ui.warns("warming up")

            ui.upload(as_file("patient.wav", reference_wav()))
            ui.says("Checking patient.wav")
            later.start()
            ui.says("Ready")
            ui.has_clip("patient.wav")
            ui.has_no_alerts()
            assert "Authorization" in ui.copy("curl")
            ui.speak("Yes.")

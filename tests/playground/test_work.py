"""In headless Chromium: managing voices, keeping a visitor's work, and following the server."""

import re
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from sonorant.voices.store import Details, Recording
from tests.support.fakes import DEADLINE, reference_wav
from tests.support.serving import serving


@pytest.fixture
def store(synthesizer):
    """Adds a voice as another client would."""

    def add(voice_id, title=""):
        synthesizer.voices.add(voice_id, [Recording(reference_wav(), "Hi.")], Details(title))

    return add


def titles(synthesizer):
    return {voice.id: voice.details.title for voice in synthesizer.voices.stored()}


def test_a_voice_is_renamed_and_deleted_once_that_is_confirmed(ui, synthesizer, store):
    ui.refusals = {400, 404, 409}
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
    ui.answer("Rename", "Host")
    ui.says("“Narrator” is now “Host”")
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


def test_taking_a_built_in_voices_name_asks_first(ui, synthesizer, clip):
    ui.refusals = {404}
    ui.upload(clip)
    ui.says("me.wav")
    ui.save_voice("ben")
    ui.answer("Cancel")
    expect(ui.button("Save voice")).to_be_focused()
    assert not any("references/add" in request.url for request in ui.requests)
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


def test_an_example_never_loses_typed_text(ui):
    text = ui.field("Text")
    ui.button("Numbers").click()
    expect(ui.button("My text")).to_be_hidden()
    for typed in ("First.", "Second."):
        text.fill(typed)
        ui.button("Pauses").click()
        ui.button("Story").click()
    expect(text).to_have_value(re.compile("lighthouse"))
    ui.page.reload()
    for typed in ("Second.", "First.", "Second."):
        ui.button("My text").click()
        expect(text).to_have_value(typed)


def test_work_outlasts_a_recording_a_refusal_the_docs_and_a_reload(ui, engine):
    ui.refusals = {400}
    ui.radio("cleo").check()
    ui.page.get_by_label("Speed").fill("1.25")
    ui.page.get_by_label("Language").select_option("en-gb")
    ui.upload({"name": "first.wav", "mimeType": "audio/wav", "buffer": reference_wav()})
    ui.says("first.wav")
    ui.field("Transcript").fill("My own words.")
    ui.field("Keep it in the library").fill("me")
    ui.record()
    ui.finish_recording()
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
        ui.says(re.compile("^recording.webm"))
        ui.says("Done in")
        assert ui.download() == audio
        expect(ui.field("Text")).to_have_value("Привет")
        expect(ui.field("Transcript")).to_have_value("My own words.")
        expect(ui.field("Keep it in the library")).to_have_value("me")
    ui.speak("In my voice.")
    before, after = (
        (each.segments, each.spec.speed, each.spec.voice) for each in engine.utterances
    )
    assert before == after
    ui.radio("Library").check()
    expect(ui.radio("cleo")).to_be_checked()


def test_a_save_that_finishes_interrupts_neither_typing_nor_recording(ui, synthesizer, clip):
    gate = synthesizer.recogniser.load_gate
    gate.close()
    ui.upload(clip)
    ui.says("me.wav")
    ui.save_voice("first")
    assert gate.reached.wait(DEADLINE)
    ui.field("Text").fill("Still typ")
    gate.open()
    expect(ui.radio("first")).to_be_checked()
    expect(ui.radio("first")).to_be_in_viewport()
    ui.page.keyboard.type("ing")
    expect(ui.field("Text")).to_have_value("Still typing")

    held = []
    ui.page.route("**/references/add", lambda route: held.append(route))
    ui.radio("From a recording").check()
    ui.save_voice("second")
    ui.record()
    ui.says("Recording: say")
    held[0].continue_()
    ui.says("“second” is saved")
    expect(ui.button("Finish")).to_be_focused()

    with ui.page.expect_event("dialog") as leaving:
        ui.page.once("dialog", lambda dialog: dialog.dismiss())
        ui.page.evaluate("location.reload()")
    assert leaving.value.type == "beforeunload"
    ui.radio("Library").check()
    expect(ui.radio("second")).to_be_checked()
    expect(ui.radio("second")).to_be_in_viewport()


def test_the_page_follows_a_server_that_stops_and_comes_back_with_a_key(synthesizer, visit):
    with ExitStack() as first_run:
        url = first_run.enter_context(serving(synthesizer))
        with visit(url) as ui:
            ui.refusals = {503, "ERR_"}
            assert "Authorization" not in ui.ready().copy("curl")
            first_run.close()
            ui.says("Offline")
            ui.start("Anyone there?")
            ui.warns("The server did not answer")
            with serving(synthesizer, listen=urlsplit(url).netloc, api_key="k3y"):
                ui.unlock("k3y")
                ui.says("Ready")
                ui.has_no_alerts()
                assert "Authorization" in ui.copy("curl")
                ui.speak("Yes.")

"""The playground as a visitor finds their way round it: by roles and labels."""

import io
import re
import wave
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.support.fakes import reference_wav, wait_until


class Visit:
    """A `with` block on the page. It leaves the tab as it found it."""

    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.refusals = set()
        """The statuses and network errors that the test provokes. Chromium logs each one."""
        self.requests = []
        self._logged = []
        self._listeners = {
            "request": lambda request: self.requests.append(request),
            "pageerror": lambda error: self._logged.append(str(error)),
            "console": lambda message: self._logged.append(message.text),
        }

    def __enter__(self):
        for event, listener in self._listeners.items():
            self.page.on(event, listener)
        self.page.goto(f"{self.url}/")
        return self

    def __exit__(self, failure, *_):
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)
        self.page.unroute_all(behavior="ignoreErrors")
        self.page.context.clear_permissions()
        # A later server may get the same port, and with it this page's storage.
        self.page.evaluate("addEventListener('pagehide', () => sessionStorage.clear())")
        self.page.goto("about:blank")
        if not failure:
            self._check()

    def _check(self):
        urls = [request.url for request in self.requests]
        elsewhere = [url for url in urls if not url.startswith((f"{self.url}/", "blob:"))]
        assert not elsewhere, elsewhere
        logged = [line for line in self._logged if not self._provoked(line)]
        assert not logged, logged

    def _provoked(self, line):
        return line.startswith("Failed to load") and any(str(r) in line for r in self.refusals)

    def ready(self):
        expect(self.radio("ada")).to_be_checked()
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def radio(self, name):
        return self.page.get_by_role("radio", name=name)

    def field(self, name):
        return self.page.get_by_role("textbox", name=name)

    def figure(self, name):
        return self.page.locator(f"dt:text-is('{name}') + dd")

    def says(self, text, role="status"):
        expect(self.page.get_by_role(role).filter(has_text=text)).to_be_visible()

    def warns(self, text):
        self.says(text, "alert")

    def start(self, text):
        self.field("Text").fill(text)
        self.button("Speak").click()

    def speak(self, text):
        self.start(text)
        self.says(re.compile(r"^Done in"))

    def upload(self, file):
        self.radio("From a recording").check()
        with self.page.expect_file_chooser() as chooser:
            self.button("Upload").click()
        chooser.value.set_files(file)

    def load_clip(self, name="me.wav", content=None):
        """Upload a clip, and wait until it has been accepted."""
        self.upload(as_file(name, content or reference_wav()))
        self.has_clip(name)

    def has_clip(self, name):
        self.says(re.compile(f"^{re.escape(name).replace('/', '.')}$"))

    @contextmanager
    def holding(self, path):
        """The next request to `path` must come within the block, and goes on at the block's end.

        It yields a function that waits for that request.
        """
        held = []
        self.page.route(f"**{path}", lambda route: held.append(route), times=1)

        def arrived():
            wait_until(lambda: self.page.wait_for_timeout(20) or held)

        yield arrived
        arrived()
        held[0].continue_()

    def calls(self, path):
        return sum(request.url.endswith(path) for request in self.requests)

    def save_voice(self, name):
        self.field("Keep it in the library").fill(name)
        self.button("Save voice").click()

    def answer(self, button, name=None):
        """Press a button of the dialog, after typing `name` in its field."""
        dialog = self.page.get_by_role("dialog")
        if name is not None:
            dialog.get_by_role("textbox").fill(name)
        dialog.get_by_role("button", name=button).click()

    def record(self):
        self.page.context.grant_permissions(["microphone"])
        self.radio("From a recording").check()
        self.button("Record").click()

    def finish_recording(self):
        expect(self.page.get_by_text(re.compile(r"0:(0[2-9]|[12]\d) of 0:30"))).to_be_visible()
        self.button("Finish").click()
        self.has_clip("recording.webm")

    def come_back(self):
        """Return from another window. The page then looks at the server without waiting."""
        self.page.evaluate("dispatchEvent(new Event('focus'))")

    def has_no_alerts(self):
        expect(self.page.get_by_role("alert").filter(has_text=re.compile(r"\S"))).to_have_count(0)

    def unlock(self, key):
        self.page.get_by_label("API key").fill(key)
        self.button("Unlock").click()

    def download(self):
        """The file's name and its bytes."""
        with self.page.expect_download() as download:
            self.button("Download WAV").click()
        return download.value.suggested_filename, Path(download.value.path()).read_bytes()

    def copy(self, kind):
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page.evaluate("navigator.clipboard.writeText('')")
        self.radio(kind).check()
        self.page.get_by_role("button", name=re.compile("Cop(y|ied)")).click()
        expect(self.button("Copied")).to_be_visible()
        return self.page.evaluate("navigator.clipboard.readText()")


def as_file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def samples_of(wav):
    with wave.open(io.BytesIO(wav)) as file:
        assert file.getparams()[:3] == (1, 2, 44_100)
        return file.readframes(file.getnframes())

// The recording whose voice is used: uploading or recording it, and its transcript.

import { byId, clock, isEnabled, onPress, setEnabled, setText, sleep } from "./dom.js";
import { showError } from "./notices.js";
import { startRecording } from "./recorder.js";
import { keepAudio, recallAudio } from "./storage.js";

const RECORDING_SECONDS = 30;
const PROBE_MILLISECONDS = 2000;

/** Fires `change` for a new clip, and `record` before recording. */
export class Reference extends EventTarget {
  #api;
  #file;
  #isKept = true;
  #recording;

  constructor(api) {
    super();
    this.#api = api;
    onPress("upload", () => byId("file").click());
    onPress("record", () => (this.#recording ? this.stopRecording() : this.#record()));
    byId("file").addEventListener("change", ({ target }) => {
      this.#upload(target.files[0]);
      target.value = ""; // or choosing the same file again would do nothing
    });
    this.#acceptDrops(byId("drop"));
    byId("transcript").addEventListener("input", () => setText("transcript-hint", ""));
    addEventListener("beforeunload", (event) => {
      if (this.#recording || !this.#isKept) event.preventDefault();
    });
    recallAudio("clip").then((file) => file && !this.#file && this.#show(file));
  }

  get clip() {
    return this.#file && { file: this.#file, transcript: byId("transcript").value.trim() };
  }

  /** Why `clip` cannot be used now, if it cannot. */
  get obstacle() {
    if (this.#recording) return "Finish the recording first.";
    return this.#file ? "" : "Upload or record a clip first.";
  }

  /** Whether the person has left things as they were when `clip` was taken. */
  isIdleWith(clip) {
    const isBusy = this.#recording || !isEnabled("record") || document.activeElement === byId("transcript");
    return !isBusy && this.#file === clip.file && this.clip.transcript === clip.transcript;
  }

  stopRecording() {
    this.#recording?.stop();
  }

  #acceptDrops(zone) {
    for (const type of ["dragover", "dragleave", "drop"]) {
      zone.addEventListener(type, (event) => {
        event.preventDefault();
        zone.classList.toggle("over", type === "dragover");
        if (type === "drop" && !this.#recording) this.#upload(event.dataTransfer.files[0]);
      });
    }
  }

  /** A file that cannot be used is refused here, so that it does not replace a good clip. */
  async #upload(file) {
    if (!file) return;
    const problem = sizeProblem(file, this.#api.server);
    setText("reference-error", problem);
    if (problem) return;
    // The server reads some formats that a browser cannot.
    const refusal = (await canPlay(file)) ? undefined : await this.#api.tryReference(file).catch((error) => error);
    if (refusal) showError("reference-error", refusal);
    else this.#use(file);
  }

  async #use(file) {
    const mayNotMatch = this.clip?.transcript;
    setText("transcript-hint", mayNotMatch ? "The clip is new. Check that these are its words." : "");
    this.#show(file);
    this.#isKept = false;
    this.#isKept = await keepAudio("clip", file);
  }

  #show(file) {
    this.#file = file;
    URL.revokeObjectURL(byId("clip").src);
    const url = URL.createObjectURL(file);
    Object.assign(byId("clip"), { src: url, hidden: false });
    Object.assign(byId("clip-link"), { href: url, download: file.name, textContent: file.name });
    setText("clip-name", file.name);
    setText("save-error", "");
    byId("clip-hint").hidden = true;
    this.dispatchEvent(new Event("change"));
  }

  async #record() {
    setText("reference-error", "");
    setEnabled("record", false);
    this.dispatchEvent(new Event("record"));
    byId("clip").pause();
    try {
      this.#recording = await startRecording();
    } catch (error) {
      return showError("reference-error", error);
    } finally {
      setEnabled("record", true);
    }
    const restore = this.#showRecording();
    const file = await this.#recording.file;
    this.#recording = undefined;
    restore();
    if (file.size) this.#use(file);
    else setText("reference-error", "Nothing was recorded.");
  }

  /** Returns a function that puts everything back. */
  #showRecording() {
    const before = ["clip-name", "clip-hint", "record-label"].map((id) => [id, byId(id).textContent]);
    const show = (recording) => {
      byId("drop").classList.toggle("recording", recording);
      byId("clip").hidden = recording || !this.#file;
      byId("clip-hint").hidden = !recording && Boolean(this.#file);
      setEnabled("upload", !recording);
    };
    const limit = Math.max(1, Math.min(RECORDING_SECONDS, this.#api.server.maxReferenceSeconds - 1));
    const started = performance.now();
    const tick = () => {
      const seconds = (performance.now() - started) / 1000;
      setText("clip-hint", `${clock(seconds)} of ${clock(limit)}`);
      if (seconds >= limit) this.stopRecording();
    };
    const timer = setInterval(tick, 200);
    tick();
    show(true);
    setText("clip-name", "Recording: say a few sentences");
    setText("record-label", "Finish");
    return () => {
      clearInterval(timer);
      show(false);
      for (const [id, text] of before) setText(id, text);
    };
  }
}

/** The server would refuse a large file mid-upload, and a browser then hides the reason. */
function sizeProblem({ name, size }, { maxBodyBytes }) {
  const most = (maxBodyBytes * 3) / 4; // base64 makes a file a third larger
  const megabytes = (bytes) => `${Number((bytes / 1e6).toPrecision(3))} MB`;
  if (!size) return `${name} is empty.`;
  return size <= most ? "" : `${name} is ${megabytes(size)}, and this server takes up to ${megabytes(most)}.`;
}

/** Some phones load no audio until it is played, so no answer counts as yes. */
async function canPlay(file) {
  const audio = new Audio(URL.createObjectURL(file));
  await Promise.race([
    new Promise((settle) => (audio.onloadedmetadata = audio.onerror = settle)),
    sleep(PROBE_MILLISECONDS),
  ]);
  const playable = !audio.error;
  URL.revokeObjectURL(audio.src);
  return playable;
}

// The recording whose voice is used: uploading or recording it, and saving it as a voice.

import { SERVER } from "./api.js";
import { byId, clock, isEnabled, onPress, setEnabled, setText, showError } from "./dom.js";
import { startRecording } from "./recorder.js";

const RECORDING_SECONDS = Math.max(1, Math.min(30, SERVER.maxReferenceSeconds - 1));
/** Base64 makes a file a third larger. */
const MOST_BYTES = (SERVER.maxBodyBytes * 3) / 4;

/** Fires `change` for a new clip, `record` before recording, and `saved` with a voice's id and clip. */
export class Reference extends EventTarget {
  #api;
  #file;
  #recording;

  constructor(api) {
    super();
    this.#api = api;
    onPress("upload", () => byId("file").click());
    onPress("record", () => (this.#recording ? this.stopRecording() : this.#record()));
    byId("file").addEventListener("change", ({ target }) => {
      this.#use(target.files[0]);
      target.value = ""; // or choosing the same file again would do nothing
    });
    this.#acceptDrops(byId("drop"));
    byId("refine-hint").hidden = !SERVER.canRefine;
    byId("save-form").addEventListener("submit", (event) => {
      event.preventDefault();
      if (isEnabled("save")) this.#save();
    });
  }

  get clip() {
    return this.#file && { file: this.#file, transcript: byId("transcript").value.trim() };
  }

  /** Why `clip` cannot be used now, if it cannot. */
  get obstacle() {
    if (this.#recording) return "Finish the recording first.";
    return this.#file ? "" : "Upload or record a clip first.";
  }

  stopRecording() {
    this.#recording?.stop();
  }

  #acceptDrops(zone) {
    for (const type of ["dragover", "dragleave", "drop"]) {
      zone.addEventListener(type, (event) => {
        event.preventDefault();
        zone.classList.toggle("over", type === "dragover");
        if (type === "drop" && !this.#recording) this.#use(event.dataTransfer.files[0]);
      });
    }
  }

  #use(file) {
    if (!file) return;
    const problem = problemWith(file);
    setText("reference-error", problem);
    if (problem) return;
    // A transcript of the last clip would mislead the model about this one.
    if (this.#file) byId("transcript").value = "";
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
    this.#use(file);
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
    const started = performance.now();
    const tick = () => {
      const seconds = (performance.now() - started) / 1000;
      setText("clip-hint", `${clock(seconds)} of ${clock(RECORDING_SECONDS)}`);
      if (seconds >= RECORDING_SECONDS) this.stopRecording();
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

  async #save() {
    setText("save-error", this.obstacle);
    if (this.obstacle) return;
    const id = byId("voice-name").value.trim().normalize();
    const { clip } = this;
    setEnabled("save", false);
    setText("save", "Saving…");
    try {
      await this.#api.addVoice(id, clip);
      byId("save-form").reset();
      this.dispatchEvent(new CustomEvent("saved", { detail: { id, clip } }));
    } catch (error) {
      showError("save-error", error);
    }
    setEnabled("save", true);
    setText("save", "Save voice");
  }
}

/** The server would refuse a large file mid-upload, and a browser then hides the reason. */
function problemWith({ name, size }) {
  const megabytes = (bytes) => `${Number((bytes / 1e6).toPrecision(3))} MB`;
  if (!size) return `${name} is empty.`;
  if (size <= MOST_BYTES) return "";
  return `${name} is ${megabytes(size)}, and this server takes up to ${megabytes(MOST_BYTES)}.`;
}

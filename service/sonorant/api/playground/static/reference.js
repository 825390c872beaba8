// The clip whose voice is used: uploading or recording it, having it checked, and its transcript.

import { byId, clock, isEnabled, onPress, setEnabled, setText } from "./dom.js";
import { sentence, showError } from "./notices.js";
import { record } from "./recorder.js";
import { keepAudio, recallAudio } from "./storage.js";

const RECORDING_SECONDS = 30;
const CHECK_ATTEMPTS = 3;

/**
 * A new clip is a candidate until the server has checked it. If it is refused, the last one that
 * was accepted comes back. Fires `change` when `clip` does, and `record` before recording.
 */
export class Reference extends EventTarget {
  #api;
  #connection;
  /** The `file`, and the server's `warning` about it. */
  #accepted;
  /** The `file`, the promise of its `check`, and the controller that can `cancel` that. */
  #candidate;
  /** From the press of Record: the controller that can `finish` it, and when it `started`. */
  #recording;
  #isKept = true;
  #shownFile;

  constructor(api, connection) {
    super();
    this.#api = api;
    this.#connection = connection;
    onPress("upload", () => byId("file").click());
    byId("record").addEventListener("click", ({ detail: clicks }) => {
      if (clicks > 1 || !isEnabled("record")) return; // a double click is one press
      if (this.#recording) this.#recording.finish.abort();
      else this.#record();
    });
    byId("file").addEventListener("change", ({ target }) => {
      this.#offer(target.files[0]);
      target.value = ""; // or choosing the same file again would do nothing
    });
    this.#acceptDrops(byId("drop"));
    byId("clip").addEventListener("error", () => this.#render());
    byId("transcript").addEventListener("input", () => setText("transcript-hint", ""));
    addEventListener("beforeunload", (event) => {
      if (this.#recording || this.#candidate || !this.#isKept) event.preventDefault();
    });
    this.#render();
    recallAudio("clip").then((kept) => {
      this.#accepted ??= kept;
      this.#changed();
    });
  }

  /** The newest clip. Whoever uses it awaits its `check`, which rejects if it cannot be used. */
  get clip() {
    const { file, check } = this.#candidate ?? this.#accepted ?? {};
    return file && { file, check, transcript: byId("transcript").value.trim() };
  }

  /** Why `clip` cannot be used now, if it cannot. */
  get obstacle() {
    if (this.#recording) return "Finish the recording first.";
    return this.clip ? "" : "Upload or record a clip first.";
  }

  /** Whether the person has left things as they were when `clip` was taken. */
  isIdleWith({ file, transcript }) {
    const isBusy = this.#recording || document.activeElement === byId("transcript");
    return !isBusy && this.clip.file === file && this.clip.transcript === transcript;
  }

  /** Nothing may go on recording or playing out of sight. */
  leave() {
    this.#recording?.finish.abort();
    byId("clip").pause();
  }

  #acceptDrops(zone) {
    for (const type of ["dragover", "dragleave", "drop"]) {
      zone.addEventListener(type, (event) => {
        event.preventDefault();
        zone.classList.toggle("over", type === "dragover");
        if (type === "drop" && !this.#recording) this.#offer(event.dataTransfer.files[0]);
      });
    }
  }

  async #offer(file) {
    if (!file) return;
    this.#candidate?.cancel.abort(new Error("another clip was chosen before that one had been checked"));
    const cancel = new AbortController();
    const candidate = (this.#candidate = { file, cancel, check: this.#check(file, cancel.signal) });
    byId("clip").pause();
    const mayNotMatch = this.#accepted && this.clip.transcript;
    setText("transcript-hint", mayNotMatch ? "The clip is new. Check that these are its words." : "");
    for (const id of ["reference-error", "save-error", "speech-error"]) setText(id, "");
    this.#changed();
    try {
      const warning = await candidate.check;
      cancel.signal.throwIfAborted();
      this.#accept({ file, warning });
    } catch (error) {
      if (cancel.signal.aborted) return;
      showError("reference-error", error);
      setText("transcript-hint", "");
    }
    this.#candidate = undefined;
    this.#changed();
  }

  /** A recording cannot be made again, so it is not given up at the first outage. */
  async #check(file, signal) {
    checkSize(file, this.#api.server);
    for (let attempt = 1; ; attempt++) {
      await this.#connection.usable();
      try {
        return await this.#api.checkClip(file, signal);
      } catch (error) {
        if (attempt === CHECK_ATTEMPTS || !(error.outage || error.status === 401)) throw error;
      }
    }
  }

  async #accept(clip) {
    this.#accepted = clip;
    this.#isKept = false;
    this.#isKept = await keepAudio("clip", clip);
  }

  async #record() {
    const recording = (this.#recording = { finish: new AbortController() });
    const ticker = setInterval(() => {
      if (this.#secondsRecorded >= this.#mostSeconds) recording.finish.abort();
      this.#render();
    }, 200);
    setText("reference-error", "");
    byId("clip").pause();
    this.#render();
    this.dispatchEvent(new Event("record"));
    const file = await record(recording.finish.signal, () => {
      recording.started = performance.now();
      this.#render();
    }).catch((error) => showError("reference-error", error));
    clearInterval(ticker);
    this.#recording = undefined;
    this.#render();
    this.#offer(file);
  }

  get #secondsRecorded() {
    return this.#recording?.started ? (performance.now() - this.#recording.started) / 1000 : 0;
  }

  get #mostSeconds() {
    return Math.max(1, Math.min(RECORDING_SECONDS, this.#api.server.maxReferenceSeconds - 1));
  }

  #changed() {
    this.#render();
    this.dispatchEvent(new Event("change"));
  }

  #render() {
    const isRecording = Boolean(this.#recording?.started);
    const settled = isRecording || this.#candidate ? undefined : this.#accepted;
    const [title, hint] = this.#captions();
    setText("clip-name", title);
    setText("clip-hint", hint);
    setText("record-label", isRecording ? "Finish" : "Record");
    setText("reference-warning", settled?.warning ? sentence(settled.warning) : "");
    setEnabled("upload", !this.#recording);
    setEnabled("record", !this.#recording || isRecording);
    if (settled && settled.file !== this.#shownFile) this.#load(settled.file);
    // The server reads some formats that a browser cannot play.
    byId("clip").hidden = !settled || Boolean(byId("clip").error);
    byId("clip-hint").hidden = !hint;
    byId("drop").classList.toggle("recording", isRecording);
  }

  #captions() {
    if (this.#recording?.started) {
      return ["Recording: say a few sentences", `${clock(this.#secondsRecorded)} of ${clock(this.#mostSeconds)}`];
    }
    if (this.#candidate) return [`Checking ${this.#candidate.file.name}…`, "Speak and Save will wait for it"];
    if (this.#accepted) return [this.#accepted.file.name, ""];
    return ["Drop in a clip of one person speaking", "Best: 5 to 30 seconds in a quiet room"];
  }

  #load(file) {
    this.#shownFile = file;
    URL.revokeObjectURL(byId("clip").src);
    byId("clip").src = URL.createObjectURL(file);
    Object.assign(byId("clip-link"), { href: byId("clip").src, download: file.name, textContent: file.name });
  }
}

/** The server would refuse a large file mid-upload, and a browser then hides the reason. */
function checkSize({ name, size }, { maxBodyBytes }) {
  const most = (maxBodyBytes * 3) / 4; // base64 makes a file a third larger
  const megabytes = (bytes) => `${Number((bytes / 1e6).toPrecision(3))} MB`;
  if (!size) throw new Error(`“${name}” is empty`);
  if (size > most) throw new Error(`“${name}” is ${megabytes(size)}, and this server takes up to ${megabytes(most)}`);
}

// A voice that has just been saved, three ways: its recording, the instant voice and the refined one.

import { byId, onPress, setEnabled, showError } from "./dom.js";

/** Fires `speak` with the voice to say the text in, and `listen` before it plays the recording. */
export class Comparison extends EventTarget {
  /** By voice id. The server never gives a recording back, so these are all that can be compared. */
  #clips = new Map();
  #id;
  #audio = new Audio();

  constructor() {
    super();
    const speak = (detail) => this.dispatchEvent(new CustomEvent("speak", { detail }));
    onPress("hear-recording", () => (this.#audio.paused ? this.#playRecording() : this.stop()));
    onPress("hear-instant", () => speak({ reference: this.#clips.get(this.#id) }));
    onPress("hear-refined", () => speak({ voice: this.#id }));
    for (const type of ["play", "pause", "emptied"]) {
      this.#audio.addEventListener(type, () => {
        byId("recording-icon").setAttribute("href", this.#audio.paused ? "#icon-play" : "#icon-stop");
      });
    }
  }

  remember(id, clip) {
    this.#clips.set(id, clip);
  }

  /** `state` is the chosen voice's, and empty unless it is a stored one. */
  show({ reference_id: id, state }) {
    if (id !== this.#id) this.stop();
    this.#id = id;
    byId("comparison").hidden = !this.#clips.has(id) || state === "instant";
    setEnabled("hear-refined", state === "refined");
  }

  stop() {
    this.#audio.pause();
  }

  #playRecording() {
    this.dispatchEvent(new Event("listen"));
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(this.#clips.get(this.#id).file);
    this.#audio.play().catch((error) => {
      if (error.name === "AbortError") return; // stopped before it began
      showError("speech-error", new Error("this browser cannot play the recording's format"));
    });
  }
}

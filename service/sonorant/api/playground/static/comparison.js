// The chosen saved voice: how its refinement is going, and the voice three ways to compare.

import { byId, onPress, setEnabled, setText } from "./dom.js";
import { sentence, showError } from "./notices.js";
import { keepAudio, recallAudio } from "./storage.js";

/** Fires `speak` with the voice to say the text in, and `listen` before it plays the recording. */
export class Comparison extends EventTarget {
  #api;
  /** By voice id. The server never gives a recording back, so these are all that can be compared. */
  #clips = new Map();
  #voice;
  #state = {};
  #polls = 0;
  #audio = new Audio();

  constructor(api) {
    super();
    this.#api = api;
    const speak = (detail) => this.dispatchEvent(new CustomEvent("speak", { detail }));
    const label = (kind) => `${this.#voice.name}, ${kind}`;
    onPress("hear-recording", () => (this.#audio.paused ? this.#playRecording() : this.stop()));
    onPress("hear-instant", () => speak({ reference: this.#clip, label: label("instant") }));
    onPress("hear-refined", () => speak({ voice: this.#voice.id, label: label("refined") }));
    for (const type of ["play", "pause", "emptied"]) {
      this.#audio.addEventListener(type, () => {
        byId("recording-icon").setAttribute("href", this.#audio.paused ? "#icon-play" : "#icon-stop");
      });
    }
    recallAudio("compared").then((kept = []) => {
      this.#clips = new Map([...kept, ...this.#clips]);
      this.#render();
    });
  }

  clipOf(id) {
    return this.#clips.get(id);
  }

  /** Without a clip, the voice's is forgotten. */
  setClip(id, clip) {
    if (clip) this.#clips.set(id, clip);
    else this.#clips.delete(id);
    keepAudio("compared", this.#clips);
    this.#render();
  }

  /** `voice` is the chosen one, which may be built in. */
  follow(voice) {
    const before = this.#voice;
    this.#voice = voice?.stored ? voice : undefined;
    if (this.#voice?.id === before?.id) return this.#render();
    this.stop();
    this.forgetState();
    this.poll();
  }

  async poll() {
    if (!this.#voice) return;
    const poll = ++this.#polls;
    const state = await this.#api.voiceState(this.#voice.id).catch((error) => {
      // The rest of the page explains these.
      const explained = error.outage || [401, 404].includes(error.status);
      return explained ? {} : { error: error.message };
    });
    if (poll !== this.#polls) return;
    this.#state = state;
    this.#render();
  }

  forgetState() {
    this.#polls++;
    this.#state = {};
    this.#render();
  }

  stop() {
    this.#audio.pause();
  }

  get #clip() {
    return this.clipOf(this.#voice?.id);
  }

  #render() {
    const { state, progress, error } = this.#state;
    byId("saved").hidden = !this.#voice;
    setText("saved-name", this.#voice?.name ?? "");
    setText("voice-state", describe(this.#state));
    byId("voice-state").classList.toggle("bad", Boolean(error));
    Object.assign(byId("refined-so-far"), { hidden: state !== "refining", value: progress ?? 0 });
    byId("comparison").hidden = !this.#clip || !state || state === "instant";
    setEnabled("hear-refined", state === "refined");
  }

  #playRecording() {
    this.dispatchEvent(new Event("listen"));
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(this.#clip.file);
    this.#audio.play().catch((error) => {
      if (error.name === "AbortError") return; // stopped before it began
      showError("speech-error", new Error("this browser cannot play the recording's format"));
    });
  }
}

function describe({ state, progress, error }) {
  // In tens, since a screen reader reads out every change.
  const percent = 10 * Math.floor(10 * (progress ?? 0));
  if (state === "refining") return `Refining: ${percent}%. It can speak meanwhile.`;
  if (state === "refined") return "This voice has been refined.";
  if (state === "failed") return sentence(`Not refined: ${error}`);
  if (state === "instant") return "This voice is ready to speak.";
  return error ? sentence(`This voice cannot be checked: ${error}`) : "";
}

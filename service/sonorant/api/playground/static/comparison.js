// The chosen saved voice: how its refinement is going, and the voice three ways to compare.

import { byId, onPress, setEnabled, setText } from "./dom.js";
import { sentence } from "./notices.js";

/** Fires `speak` with the voice to say the text in, and `listen` with one whose recording to play. */
export class Comparison extends EventTarget {
  #api;
  #voice;
  #state = {};
  #polls = 0;

  constructor(api) {
    super();
    this.#api = api;
    const fire = (type, detail) => this.dispatchEvent(new CustomEvent(type, { detail }));
    const speak = (instant) => fire("speak", { voice: this.#voice.id, label: this.#voice.name, instant });
    onPress("hear-recording", () => fire("listen", this.#voice));
    onPress("hear-instant", () => speak(true));
    onPress("hear-refined", () => speak(false));
  }

  /** `voice` is the chosen one, which may be built in. */
  follow(voice) {
    const before = this.#voice;
    this.#voice = voice?.stored ? voice : undefined;
    if (this.#voice?.id === before?.id) return this.#render();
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

  #render() {
    const { state, progress, error } = this.#state;
    byId("saved").hidden = !this.#voice;
    setText("saved-name", this.#voice?.name ?? "");
    setText("voice-state", describe(this.#state));
    byId("voice-state").classList.toggle("bad", Boolean(error));
    Object.assign(byId("refined-so-far"), { hidden: state !== "refining", value: progress ?? 0 });
    byId("hear-refined").hidden = state === "instant";
    setEnabled("hear-refined", state === "refined");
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

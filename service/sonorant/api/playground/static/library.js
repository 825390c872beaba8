// The list of built-in and stored voices, and how the chosen one's refinement is going.

import { byId, element, setText } from "./dom.js";

const POLL_MILLISECONDS = 1000;

/** Fires `state` with the chosen voice's state, which is empty for a built-in voice. */
export class Library extends EventTarget {
  #api;
  #voices = [];
  #watch = 0;

  constructor(api) {
    super();
    this.#api = api;
    byId("voices").addEventListener("change", () => this.#watchChosen());
  }

  get chosen() {
    return byId("voices").querySelector(":checked")?.value;
  }

  async load() {
    const voices = await this.#api.voices();
    if (JSON.stringify(voices) === JSON.stringify(this.#voices)) return this.#watchChosen();
    const chosen = voices.find(({ id }) => id === this.chosen) ?? voices[0];
    this.#voices = voices;
    byId("voices").replaceChildren(
      ...builtInGroups(voices.filter(({ stored }) => !stored)),
      ...group("Saved", voices.filter(({ stored }) => stored)),
    );
    if (chosen) this.#input(chosen.id).checked = true;
    this.#watchChosen();
  }

  /** Show a voice that has just been stored. */
  async reveal(id) {
    await this.load();
    byId("source-library").click();
    const input = this.#input(id);
    input.click();
    input.focus();
    input.scrollIntoView({ block: "nearest" });
  }

  #input(id) {
    return [...byId("voices").querySelectorAll("input")].find((input) => input.value === id);
  }

  async #watchChosen() {
    const watch = ++this.#watch;
    const voice = this.#voices.find(({ id }) => id === this.chosen);
    const state = voice?.stored ? await this.#stateOf(voice) : {};
    if (watch !== this.#watch) return;
    setText("voice-state", describe(state));
    byId("voice-state").classList.toggle("good", !state.error);
    const bar = { hidden: state.state !== "refining", value: state.progress ?? 0 };
    Object.assign(byId("refined-so-far"), bar);
    this.dispatchEvent(new CustomEvent("state", { detail: state }));
    if (state.state === "refining") {
      setTimeout(() => watch === this.#watch && this.#watchChosen(), POLL_MILLISECONDS);
    }
  }

  #stateOf(voice) {
    return this.#api.voiceState(voice.id).catch((error) => ({ error: error.message }));
  }
}

function describe({ state, progress, error }) {
  // In tens, since a screen reader reads out every change.
  const percent = 10 * Math.floor(10 * (progress ?? 0));
  if (state === "refining") return `Refining: ${percent}%. It can speak meanwhile.`;
  if (state === "refined") return "This voice has been refined.";
  if (state === "failed") return `Not refined: ${error.replace(/\.$/, "")}.`;
  if (state === "instant") return "This voice is saved and ready to speak.";
  return error ? `This voice cannot be checked: ${error}` : "";
}

/** One for each language, in the server's order. */
function builtInGroups(voices) {
  const names = new Intl.DisplayNames("en", { type: "language" });
  return [...new Set(voices.map(({ language }) => language))].flatMap((tag) =>
    group(tag ? names.of(tag) : "Built in", voices.filter(({ language }) => language === tag)),
  );
}

function group(title, voices) {
  return voices.length ? [element("h3", {}, title), ...voices.map(row)] : [];
}

function row({ id, name, description }) {
  const letters = [...name];
  const avatar = element("span", { className: "avatar", ariaHidden: "true" }, letters[0].toUpperCase());
  const hue = letters.reduce((sum, letter) => (sum * 47 + letter.codePointAt(0) * 61) % 360, 0);
  avatar.style.setProperty("--hue", hue);
  return element(
    "label",
    {},
    element("input", { type: "radio", name: "voice", value: id }),
    avatar,
    element("span", {}, element("b", {}, name), element("small", {}, description)),
  );
}

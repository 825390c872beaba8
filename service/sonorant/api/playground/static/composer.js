// The text, its examples, and the speed, pitch, language and model.

import { byId, element, languageName, onPress, setText } from "./dom.js";
import { keep, recall } from "./storage.js";

const EXAMPLES = [
  {
    title: "Story",
    language: "en",
    text: "The lighthouse keeper had one rule: never trust a calm sea. So when the wind dropped that evening, she put the kettle on, climbed the stairs, and waited.",
  },
  {
    title: "Numbers",
    language: "en",
    text: "Dr. Lee will see you on March 3rd at 9:45 am. The visit costs $82.50, which is 15% less than in 2023.",
  },
  {
    title: "Pauses",
    language: "en",
    text: "Breathe in. [pause:1.5s] Hold it there. [pause:1s] And slowly let it go.",
  },
  { title: "Chinese", language: "zh", text: "今天天气很好，我们下午三点去公园散步吧。" },
];

/** The empty value leaves the choice to the server. What was chosen stays so, if it is still there. */
function offer(select, values, label) {
  const chosen = select.value;
  const option = (value) => new Option(label(value), value, false, value === chosen);
  select.replaceChildren(...["", ...values].map(option));
}

/** Fires `change` when a button replaces the text. */
export class Composer extends EventTarget {
  /** The typed texts that examples have replaced, the newest last. */
  #drafts = recall("drafts") ?? [];
  #buttons = new Map();
  #offered;

  constructor(server) {
    super();
    for (const example of EXAMPLES) {
      const button = element("button", { onclick: () => this.#showExample(example) }, example.title);
      this.#buttons.set(example, button);
    }
    byId("draft").before(...this.#buttons.values());
    onPress("draft", () => this.#restoreDraft());
    this.adaptTo(server);
    this.#setText(EXAMPLES.find(({ language }) => server.languages.includes(language))?.text ?? "");
  }

  get settings() {
    const [text, language, model] = ["text", "language", "model"].map((id) => byId(id).value);
    const pitch = byId("pitch-field").hidden ? 0 : byId("pitch").valueAsNumber;
    return { text, speed: byId("speed").valueAsNumber, pitch, language, model };
  }

  /** Offer only the settings, models, languages and examples that the server has. */
  adaptTo({ models, languages, hasPitch }) {
    byId("pitch-field").hidden = !hasPitch;
    if (String([models, languages]) === this.#offered) return;
    this.#offered = String([models, languages]);
    offer(byId("language"), languages, (tag) => (tag ? languageName(tag) : "Detect"));
    offer(byId("model"), models, (name) => name || "Automatic");
    byId("model-field").hidden = models.length < 2;
    for (const [{ language }, button] of this.#buttons) button.hidden = !languages.includes(language);
  }

  showReadouts() {
    const { text, speed, pitch } = this.settings;
    const { length } = [...text];
    setText("length", `${length.toLocaleString("en")} character${length === 1 ? "" : "s"}`);
    setText("speed-value", `${speed.toFixed(2)}×`);
    const semitones = pitch.toLocaleString("en", { signDisplay: "exceptZero" }).replace("-", "−");
    setText("pitch-value", `${semitones} st`);
  }

  #showExample({ language, text }) {
    if (this.#typed) this.#drafts.push(this.#typed);
    if (!byId("language").value.startsWith(language)) byId("language").value = "";
    this.#setText(text);
  }

  /** With several drafts, each press brings the one before, and they come round again. */
  #restoreDraft() {
    const draft = this.#drafts.pop();
    if (this.#typed) this.#drafts.unshift(this.#typed);
    if (!this.#drafts.length) byId("text").focus(); // the button is about to go
    this.#setText(draft);
  }

  /** The text, unless it is blank or an example. */
  get #typed() {
    const { value } = byId("text");
    return value.trim() && !EXAMPLES.some(({ text }) => text === value) ? value : "";
  }

  #setText(text) {
    byId("text").value = text;
    byId("draft").hidden = !this.#drafts.length;
    keep("drafts", this.#drafts);
    this.dispatchEvent(new Event("change"));
  }
}

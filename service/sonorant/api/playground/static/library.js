// The list of saved and built-in voices, and which of them is chosen.

import { byId, element, languageName } from "./dom.js";
import { keep, recall } from "./storage.js";

/** Fires `change` when the list or the choice changes, and `removed` with each voice that goes. */
export class Library extends EventTarget {
  #api;
  #voices = [];
  #chosenId = recall("voice");
  #loaded = Promise.resolve();

  constructor(api) {
    super();
    this.#api = api;
    byId("voices").addEventListener("change", ({ target }) => this.choose(target.value));
  }

  /** The default voice stands in for a choice that is not in the list. */
  get chosen() {
    return this.#voices.find(({ id }) => id === this.#chosenId) ?? this.#voices[0];
  }

  isBuiltIn(name) {
    return this.#voices.some(({ id, stored }) => id === name && !stored);
  }

  /** The stored voice that has this id or title, if any. */
  stored(name) {
    const stored = this.#voices.filter((voice) => voice.stored);
    return stored.find(({ id }) => id === name) ?? stored.find((voice) => voice.name === name);
  }

  /** Loads wait their turn, so that an older list never replaces a newer one. */
  load() {
    const load = async () => this.#show(await this.#api.voices());
    return (this.#loaded = this.#loaded.then(load, load));
  }

  choose(id) {
    keep("voice", (this.#chosenId = id));
    if (this.chosen) this.#input(this.chosen.id).checked = true;
    this.dispatchEvent(new Event("change"));
  }

  focus() {
    this.#input(this.chosen?.id)?.focus();
  }

  /** Unlike `scrollIntoView`, this moves only the list, and never the page. */
  scrollTo(id = this.chosen?.id) {
    const row = this.#input(id)?.getBoundingClientRect();
    const list = byId("voices").getBoundingClientRect();
    if (!row || (row.top >= list.top && row.bottom <= list.bottom)) return;
    byId("voices").scrollTop += row.top - list.top - (list.height - row.height) / 2;
  }

  #show(voices) {
    if (JSON.stringify(voices) === JSON.stringify(this.#voices)) return;
    const remains = (old) => voices.some(({ id, stored }) => id === old.id && stored);
    const removed = this.#voices.filter((old) => old.stored && !remains(old));
    const wasChosen = this.chosen;
    const hadFocus = byId("voices").contains(document.activeElement);
    this.#voices = voices;
    byId("voices").replaceChildren(
      ...group("Saved", voices.filter(({ stored }) => stored)),
      ...builtInGroups(voices.filter(({ stored }) => !stored)),
    );
    this.choose(this.chosen?.id);
    if (hadFocus) this.focus();
    if (this.chosen?.id !== wasChosen?.id) this.scrollTo();
    for (const voice of removed) {
      const detail = { voice, wasChosen: voice === wasChosen };
      this.dispatchEvent(new CustomEvent("removed", { detail }));
    }
  }

  #input(id) {
    return [...byId("voices").querySelectorAll("input")].find((input) => input.value === id);
  }
}

/** One for each language, in the server's order. */
function builtInGroups(voices) {
  return [...new Set(voices.map(({ language }) => language))].flatMap((tag) =>
    group(tag ? languageName(tag) : "Built in", voices.filter(({ language }) => language === tag)),
  );
}

function group(title, voices) {
  return voices.length ? [element("h3", {}, title), ...voices.map(row)] : [];
}

function row({ id, name, description = "" }) {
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

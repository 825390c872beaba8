// Saving, renaming and deleting voices.

import { ask } from "./dialog.js";
import { byId, isEnabled, onPress, setEnabled, setText } from "./dom.js";
import { sentence, showError } from "./notices.js";

const NAMELESS = "Give the voice a name first.";

const tidy = (name) => name.trim().normalize();

/** Say what has become of a voice, and what the server has to warn of. */
export function announce(news, warnings = []) {
  setText("voice-news", [news, ...warnings.map(sentence)].join(" "));
  byId("voice-news").dataset.tone = warnings.length ? "warning" : "";
}

export class Editor {
  #api;
  #library;
  #reference;
  #comparison;

  constructor(api, { library, reference, comparison }) {
    this.#api = api;
    this.#library = library;
    this.#reference = reference;
    this.#comparison = comparison;
    byId("save-form").addEventListener("submit", (event) => {
      event.preventDefault();
      if (isEnabled("save")) this.#save();
    });
    onPress("rename", () => this.#rename(library.chosen));
    onPress("delete", () => this.#delete(library.chosen));
    library.addEventListener("removed", ({ detail: { voice, wasChosen } }) => {
      comparison.setClip(voice.id, undefined);
      if (wasChosen) announce(`“${voice.name}” is no longer on the server.`);
    });
  }

  async #save() {
    const id = tidy(byId("voice-name").value);
    const obstacle = this.#reference.obstacle || (id ? "" : NAMELESS);
    setText("save-error", obstacle);
    if (obstacle || !(await this.#mayTake(id))) return;
    const { clip } = this.#reference;
    setEnabled("save", false);
    setText("save", "Saving…");
    try {
      const { warnings } = await this.#api.addVoice(id, clip, this.#library.isBuiltIn(id));
      this.#comparison.setClip(id, clip);
      await this.#library.load();
      this.#reveal(id, clip);
      announce(`“${id}” is saved in the library.`, warnings);
    } catch (error) {
      showError("save-error", error);
    }
    setEnabled("save", true);
    setText("save", "Save voice");
  }

  /** A save takes seconds, and whatever the person has begun meanwhile goes on undisturbed. */
  #reveal(id, clip) {
    const sameName = tidy(byId("voice-name").value) === id;
    if (sameName) byId("voice-name").value = "";
    if (byId("source-library").checked) return this.#library.scrollTo(id);
    this.#library.choose(id);
    if (!sameName || !this.#reference.isIdleWith(clip)) return;
    const wouldLoseFocus = byId("reference").contains(document.activeElement);
    byId("source-library").checked = true;
    byId("source-library").dispatchEvent(new Event("input", { bubbles: true }));
    if (wouldLoseFocus) this.#library.focus();
  }

  async #rename(voice) {
    // Fish's SDKs give a voice a random id and a title. The list shows the title.
    const titled = voice.name !== voice.id;
    const question = {
      title: `Rename “${voice.name}”`,
      message: titled
        ? "Its id stays the same, so programs that use it will still find it."
        : "Programs that ask for it by the old name will no longer find it.",
      action: "Rename",
      value: voice.name,
    };
    while ((question.value = await ask(question)) !== null) {
      const name = tidy(question.value);
      if (name === voice.name) return;
      question.error = name ? "" : NAMELESS;
      if (!name || !(titled || (await this.#mayTake(name)))) continue;
      try {
        await (titled ? this.#retitle(voice, name) : this.#changeId(voice, name));
        return announce(`“${voice.name}” is now “${name}”.`);
      } catch (error) {
        question.error = sentence(error.message);
      }
    }
  }

  async #retitle({ id }, title) {
    await this.#api.retitleVoice(id, title);
    await this.#library.load();
  }

  async #changeId({ id }, newId) {
    const clip = this.#comparison.clipOf(id);
    await this.#api.renameVoice(id, newId, this.#library.isBuiltIn(newId));
    this.#comparison.setClip(newId, clip);
    await this.#library.load();
    this.#library.choose(newId);
    this.#library.scrollTo(newId);
    this.#library.focus();
  }

  async #delete({ id, name }) {
    const question = {
      title: `Delete “${name}”?`,
      message: "The voice and its recordings are removed for everyone who uses this server. This cannot be undone.",
      action: "Delete",
    };
    while ((await ask(question)) !== null) {
      try {
        const { warnings } = await this.#api.deleteVoice(id);
        await this.#library.load();
        this.#library.focus();
        return announce(`“${name}” is deleted.`, warnings);
      } catch (error) {
        question.error = sentence(error.message);
      }
    }
  }

  async #mayTake(name) {
    if (!this.#library.isBuiltIn(name)) return true;
    const answer = await ask({
      title: `Replace the built-in “${name}”?`,
      message: "Everyone who asks this server for that name will get your voice, until you rename or delete it.",
      action: "Replace",
    });
    return answer !== null;
  }
}

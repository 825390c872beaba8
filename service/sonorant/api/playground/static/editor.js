// Saving voices, adding recordings to them, and renaming and deleting them.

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

  constructor(api, { library, reference }) {
    this.#api = api;
    this.#library = library;
    this.#reference = reference;
    byId("save-form").addEventListener("submit", (event) => {
      event.preventDefault();
      if (isEnabled("save")) this.#save();
    });
    onPress("rename", () => this.#rename(library.chosen));
    onPress("delete", () => this.#delete(library.chosen));
    library.addEventListener("removed", ({ detail: { voice, wasChosen } }) => {
      if (wasChosen) announce(`“${voice.name}” is no longer on the server.`);
    });
  }

  async #save() {
    const name = tidy(byId("voice-name").value);
    const obstacle = this.#reference.obstacle || (name ? "" : NAMELESS);
    setText("save-error", obstacle);
    if (obstacle) return;
    const { clip } = this.#reference;
    const existing = this.#library.stored(name);
    if (!(await (existing ? mayAddTo(existing) : this.#mayTake(name)))) return;
    const id = existing?.id ?? name;
    const options = { append: Boolean(existing), replace: this.#library.isBuiltIn(id) };
    setEnabled("save", false);
    setText("save", "Saving…");
    try {
      await clip.check;
      const { warnings } = await this.#change(this.#api.addVoice(id, clip, options));
      this.#reveal(id, name, clip);
      announce(existing ? `The recording is added to “${name}”.` : `“${name}” is saved in the library.`, warnings);
    } catch (error) {
      showError("save-error", error);
    }
    setEnabled("save", true);
    setText("save", "Save voice");
  }

  /**
   * Resolves to the reply, once the list shows the change. The change stands even if the list cannot
   * be fetched now, and the connection fetches it when the server is back.
   */
  async #change(request) {
    const reply = await request;
    await this.#library.load().catch(() => {});
    return reply;
  }

  /** A save takes seconds, and whatever the person has begun meanwhile goes on undisturbed. */
  #reveal(id, name, clip) {
    const sameName = tidy(byId("voice-name").value) === name;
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
        await (titled ? this.#change(this.#api.retitleVoice(voice.id, name)) : this.#changeId(voice, name));
        return announce(`“${voice.name}” is now “${name}”.`);
      } catch (error) {
        question.error = sentence(error.message);
      }
    }
  }

  async #changeId({ id }, newId) {
    await this.#change(this.#api.renameVoice(id, newId, this.#library.isBuiltIn(newId)));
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
        const { warnings } = await this.#change(this.#api.deleteVoice(id));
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

async function mayAddTo({ name }) {
  const answer = await ask({
    title: `Add this recording to “${name}”?`,
    message: "That voice is already in the library. More of the same speaker gives a closer match. For someone else, choose another name.",
    action: "Add",
  });
  return answer !== null;
}

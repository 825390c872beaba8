// Joins the parts of the page.

import { Api } from "./api.js";
import { enableCopying, showCode } from "./code.js";
import { Comparison } from "./comparison.js";
import { Composer } from "./composer.js";
import { Connection } from "./connection.js";
import { Deck } from "./deck.js";
import { isAsking } from "./dialog.js";
import { byId, onPress, setText } from "./dom.js";
import { announce, Editor } from "./editor.js";
import { Library } from "./library.js";
import { Reading } from "./reading.js";
import { Reference } from "./reference.js";
import { keepFields, restoreFields } from "./storage.js";

const api = new Api(JSON.parse(document.body.dataset.server));
const composer = new Composer(api.server);
const deck = new Deck(api);
const reading = new Reading(api);
const library = new Library(api);
const comparison = new Comparison(api);
const connection = new Connection(api, reload);
const reference = new Reference(api, connection);
new Editor(api, { library, reference });

const usesReference = () => byId("source-reference").checked;

/** `label` is what the deck calls the voice. */
function chosenVoice() {
  if (usesReference()) return { reference: reference.clip, label: reference.clip?.file.name };
  return { voice: library.chosen?.id, label: library.chosen?.name };
}

async function reload() {
  composer.adaptTo(api.server);
  if (!connection.locked) await library.load();
  refresh();
}

function refresh() {
  const libraryAppears = byId("library").hidden && !usesReference();
  byId("library").hidden = usesReference();
  byId("reference").hidden = !usesReference();
  byId("refine-hint").hidden = !api.server.refines;
  if (!usesReference()) reference.leave();
  comparison.follow(library.chosen);
  if (libraryAppears) library.scrollTo();
  const request = { ...composer.settings, ...chosenVoice() };
  composer.showReadouts();
  reading.show(request);
  showCode(request, api.server);
  keepFields();
}

/** The request is another now, so what was wrong with the last one may no longer be. */
function edited() {
  setText("speech-error", "");
  refresh();
}

function obstacle() {
  if (connection.locked) return "Enter the server's API key first.";
  if (!byId("text").value.trim()) return "Type something to say first.";
  return usesReference() ? reference.obstacle : "";
}

function speak(voice = chosenVoice()) {
  if (obstacle()) deck.refuse(new Error(obstacle()));
  else deck.speak({ ...composer.settings, ...voice });
}

onPress("speak", speak);
document.addEventListener("keydown", (event) => {
  if (event.isComposing || event.repeat || isAsking()) return;
  if (event.key === "Escape") deck.stop();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    speak();
  }
});
document.addEventListener("input", ({ target }) => (target.closest(".speech, .voice") ? edited : refresh)());
byId("reading").addEventListener("toggle", refresh);
byId("voice-name").addEventListener("input", () => setText("save-error", ""));
for (const id of ["source", "voices"]) byId(id).addEventListener("change", () => announce(""));
composer.addEventListener("change", edited);
library.addEventListener("change", refresh);
reference.addEventListener("change", refresh);
reference.addEventListener("record", () => deck.stop());
connection.addEventListener("tick", () => comparison.poll());
connection.addEventListener("lost", () => comparison.forgetState());
comparison.addEventListener("speak", ({ detail: voice }) => speak(voice));
comparison.addEventListener("listen", ({ detail: voice }) => deck.playRecording(voice));

restoreFields();
enableCopying();
refresh();
connection.watch();

// Joins the parts of the page.

import { Api } from "./api.js";
import { enableCopying, showCode } from "./code.js";
import { Comparison } from "./comparison.js";
import { readComposer, setUpComposer, showReadouts } from "./composer.js";
import { Connection } from "./connection.js";
import { Deck } from "./deck.js";
import { byId, onPress, setText, showError } from "./dom.js";
import { Library } from "./library.js";
import { Reference } from "./reference.js";

const api = new Api();
const deck = new Deck(api);
const library = new Library(api);
const reference = new Reference(api);
const comparison = new Comparison();
const connection = new Connection(api, () => library.load().then(refresh));

const usesReference = () => byId("source-reference").checked;

const chosenVoice = () => (usesReference() ? { reference: reference.clip } : { voice: library.chosen });
const requestIn = (voice) => ({ ...readComposer(), ...voice });

function refresh() {
  byId("library").hidden = usesReference();
  byId("reference").hidden = !usesReference();
  if (usesReference()) comparison.stop();
  else reference.stopRecording();
  const request = requestIn(chosenVoice());
  showReadouts(request);
  showCode(request);
}

function obstacle() {
  if (!byId("key-form").hidden) return "Enter the server's API key first.";
  if (!byId("text").value.trim()) return "Type something to say first.";
  return usesReference() ? reference.obstacle : "";
}

function speak(voice = chosenVoice()) {
  comparison.stop();
  setText("speech-error", obstacle());
  if (!obstacle()) deck.speak(requestIn(voice));
}

onPress("speak", speak);
document.addEventListener("keydown", (event) => {
  if (event.isComposing || event.repeat) return;
  if (event.key === "Escape") for (const playing of [deck, comparison]) playing.stop();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    speak();
  }
});
document.addEventListener("input", refresh);
reference.addEventListener("change", refresh);
reference.addEventListener("record", () => deck.stop());
reference.addEventListener("saved", ({ detail: { id, clip } }) => {
  comparison.remember(id, clip);
  library.reveal(id).catch((error) => showError("save-error", error));
});
library.addEventListener("state", ({ detail }) => comparison.show(detail));
comparison.addEventListener("speak", ({ detail: voice }) => speak(voice));
comparison.addEventListener("listen", () => deck.stop());
byId("play").addEventListener("click", () => comparison.stop());

setUpComposer(refresh);
enableCopying();
refresh();
connection.connect();

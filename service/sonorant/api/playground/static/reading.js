// How the text will be read: what is said for each word, with pauses and changes of voice.

import { byId, element, languageName, setText, sleep } from "./dom.js";
import { showError } from "./notices.js";

const TYPING_PAUSE_MILLISECONDS = 350;
/** A reading takes the model's time, and is asked for again after each edit. */
const MOST_CHARACTERS = 5000;

/** It asks the server only while its card is open. */
export class Reading {
  #api;
  /** The request that is shown or on its way, as JSON. */
  #asked;
  #request = new AbortController();

  constructor(api) {
    this.#api = api;
  }

  async show(request) {
    byId("words").classList.toggle("with-phonemes", byId("phonemes").checked);
    if (!byId("reading").open) return;
    const text = opening(request.text);
    const { voice, language, model } = request;
    const wanted = { text, voice, language, model };
    if (JSON.stringify(wanted) === this.#asked) return;
    const isEdit = Boolean(this.#asked);
    this.#asked = JSON.stringify(wanted);
    this.#request.abort();
    const { signal } = (this.#request = new AbortController());
    byId("words").ariaBusy = "true";
    if (isEdit) await sleep(TYPING_PAUSE_MILLISECONDS);
    try {
      const reading = text.trim() ? await this.#api.reading(wanted, signal) : undefined;
      signal.throwIfAborted();
      render(reading, text !== request.text);
    } catch (error) {
      if (signal.aborted) return;
      render();
      if (error.outage || error.status === 401) this.#asked = undefined; // worth another try
      showError("reading-error", error);
    }
  }
}

/** The start of a long text, to the end of a line or sentence if there is one. */
function opening(text) {
  if (text.length <= MOST_CHARACTERS) return text;
  const start = text.slice(0, MOST_CHARACTERS).toWellFormed();
  return start.match(/^.*(\n|[.!?]\s|[。！？])/s)?.[0] ?? start;
}

function render({ segments, strays } = { segments: [], strays: [] }, isPart = false) {
  const pieces = inOrder(segments, strays);
  byId("words").replaceChildren(...paragraphs(pieces));
  byId("words").ariaBusy = "false";
  byId("phonemes-label").hidden = !pieces.some(({ phonemes }) => phonemes);
  setText("reading-error", "");
  setText("reading-summary", pieces.length ? summary(pieces, isPart) : "");
}

/** Words, pauses and labels, in the order in which they are heard. */
function inOrder(segments, strays) {
  const strayOffsets = new Set(strays.map(({ offset }) => offset));
  const skipped = strays.filter(({ spoken }) => !spoken).map((word) => ({ ...word, stray: true }));
  const isMixed = new Set(segments.map(({ language }) => language)).size > 1;
  const pieces = [];
  let [lastVoice, lastLanguage] = [null, null];
  for (const { words, pause, language, voice = null } of segments) {
    if (words.length) {
      if (voice !== lastVoice) pieces.push({ voice: voice ?? "the chosen voice" });
      if (isMixed && language !== lastLanguage) pieces.push({ language });
      [lastVoice, lastLanguage] = [voice, language];
    }
    for (const word of words) {
      while (skipped[0]?.offset < word.offset) pieces.push(skipped.shift());
      pieces.push({ ...word, stray: strayOffsets.has(word.offset) });
    }
    if (pause) pieces.push({ pause });
  }
  return [...pieces, ...skipped];
}

/** One for each voice's turn. Words that touch in the text, as Chinese ones do, touch here too. */
function paragraphs(pieces) {
  const made = [];
  let end;
  for (const piece of pieces) {
    if (piece.voice || !made.length) made.push(element("p", { dir: "auto" }));
    made.at(-1).append(piece.text && piece.offset === end ? "" : " ", view(piece));
    end = piece.text && piece.offset + [...piece.text].length;
  }
  return made;
}

const tag = (kind, ...content) => element("span", { className: `tag ${kind}` }, ...content);
const unseen = (text) => element("span", { className: "unseen" }, text);

function view(piece) {
  const { voice, language, pause, text, spoken, stray, pinyin, phonemes } = piece;
  if (voice) return tag("speaker", unseen("Voice: "), voice);
  if (language) return tag("", languageName(language));
  if (pause) return tag("", `pause ${Number(pause.toFixed(2))} s`);
  const sounds = element("small", {}, pinyin?.join(" ") ?? phonemes ?? "");
  if (!differs(piece)) return element("span", { className: "word" }, text, sounds);
  const said = spoken ? [unseen(" read as "), element("b", {}, spoken)] : [" ", element("i", {}, "skipped")];
  const mark = element("mark", { className: stray ? "stray" : "" }, element("bdi", {}, text), ...said);
  return element("span", { className: "word" }, mark, sounds);
}

/** Case, and the punctuation round a word, make no difference. */
function differs({ text, spoken, stray }) {
  const bare = (word) => word.replace(/^\p{P}+|\p{P}+$/gu, "").replaceAll("’", "'").toLowerCase();
  return stray || bare(text) !== bare(spoken);
}

function summary(pieces, isPart) {
  const count = (test) => pieces.filter((piece) => piece.text && test(piece)).length;
  const words = (number) => `${number.toLocaleString("en")} ${number === 1 ? "word is" : "words are"}`;
  const [changed, strays] = [count(differs), count(({ stray }) => stray)];
  return [
    isPart && "This is the start of a long text.",
    changed > strays && `${words(changed - strays)} said differently from the writing.`,
    strays && `${words(strays)} in letters that this model cannot read.`,
    !changed && "Every word is said as it is written.",
  ].filter(Boolean).join(" ");
}

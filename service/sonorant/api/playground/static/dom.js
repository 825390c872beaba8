// Small helpers over the document. Strings only ever become text, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Rewriting a live region with the same words would have a screen reader repeat them. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** Unlike `disabled`, this lets a button keep the focus when its own action turns it off. */
export function setEnabled(id, enabled) {
  byId(id).setAttribute("aria-disabled", String(!enabled));
}

export const isEnabled = (id) => byId(id).getAttribute("aria-disabled") !== "true";

export function onPress(id, action) {
  byId(id).addEventListener("click", () => isEnabled(id) && action());
}

export const isTyping = () => document.activeElement.matches("textarea, input[type=text]");

export const languageName = (tag) => new Intl.DisplayNames("en", { type: "language" }).of(tag);

export function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

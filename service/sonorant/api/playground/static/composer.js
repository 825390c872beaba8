// The text, its examples, and the speed and language.

import { SERVER } from "./api.js";
import { byId, element, setText } from "./dom.js";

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
    text: 'Breathe in. <break time="1.5s"/> Hold it there. <break time="1s"/> And slowly let it go.',
  },
  { title: "Chinese", language: "zh", text: "今天天气很好，我们下午三点去公园散步吧。" },
];

export function setUpComposer(onChange) {
  const names = new Intl.DisplayNames("en", { type: "language" });
  byId("language").append(...SERVER.languages.map((tag) => new Option(names.of(tag), tag)));
  const examples = EXAMPLES.filter(({ language }) => SERVER.languages.includes(language));
  for (const { title, language, text } of examples) {
    const button = element("button", {}, title);
    button.addEventListener("click", () => {
      byId("text").value = text;
      if (!byId("language").value.startsWith(language)) byId("language").value = "";
      onChange();
    });
    byId("examples").append(button);
  }
  byId("text").value ||= examples[0]?.text ?? "";
}

export function readComposer() {
  const [text, speed, language] = ["text", "speed", "language"].map((id) => byId(id).value);
  return { text, speed: Number(speed), language };
}

export function showReadouts({ text, speed }) {
  const { length } = [...text];
  setText("length", `${length.toLocaleString("en")} character${length === 1 ? "" : "s"}`);
  setText("speed-value", `${speed.toFixed(2)}×`);
}

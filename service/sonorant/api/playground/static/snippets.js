// A request as a program. Neither kind holds the key: both read it from the environment.

import { BASE_URL, wireFields } from "./api.js";

/** JSON, whose strings are also Python's, with nothing raw that a terminal would act on. */
function json(value, indent) {
  const unsafe = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(unsafe, escape);
}

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Never the clip's own name, which some disks match in any case. */
const outputName = ({ reference }) => (/^speech\.wav$/i.test(reference?.file.name) ? "output.wav" : "speech.wav");

export function curl(request, { needsKey }) {
  const command = [
    `curl --fail ${shellWord(`${BASE_URL}/v1/tts`)} -o ${outputName(request)}`,
    ...(needsKey ? ['-H "Authorization: Bearer $SONORANT_API_KEY"'] : []),
    "-H 'Content-Type: application/json' --data-binary @-",
  ].join(" \\\n  ");
  const fields = wireFields(request);
  // The body goes through standard input, since the length of an argument is limited.
  if (!request.reference) return `${command} <<'JSON'\n${json(fields, 2)}\nJSON`;
  const { file, transcript } = request.reference;
  const closing = '"}]}';
  const body = json({ ...fields, references: [{ text: transcript, audio: "" }] });
  return [
    "{",
    `  printf %s ${shellWord(body.slice(0, -closing.length))}`,
    `  base64 < ${shellWord(file.name)} | tr -d '\\n'`,
    `  printf %s ${shellWord(closing)}`,
    `} | ${command}`,
  ].join("\n");
}

export function python(request, { needsKey }) {
  const { text, prosody, ...named } = wireFields(request);
  const options = Object.entries({ ...named, ...prosody });
  const values = [json(text), json(outputName(request))];
  values.push(...options.map(([name, value]) => `${name}=${json(value)}`));
  if (request.reference) values.push("references=[reference]");
  const keyNote = needsKey ? "  # reads SONORANT_API_KEY" : "";
  return [
    ...pythonPreamble(request.reference),
    "",
    `with Client(${json(BASE_URL)}) as client:${keyNote}`,
    "    client.save(",
    ...values.map((value) => `        ${value},`),
    "    )",
  ].join("\n");
}

function pythonPreamble(reference) {
  if (!reference) return ["from sonorant_client import Client"];
  const values = [`audio=Path(${json(reference.file.name)}).read_bytes()`];
  if (reference.transcript) values.push(`text=${json(reference.transcript)}`);
  return [
    "from pathlib import Path",
    "from sonorant_client import Client, ServeReferenceAudio",
    "",
    "reference = ServeReferenceAudio(",
    ...values.map((value) => `    ${value},`),
    ")",
  ];
}

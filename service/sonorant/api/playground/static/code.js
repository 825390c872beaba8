// The card that shows the request as code.

import { byId, element, onPress, setText } from "./dom.js";
import { curl, python } from "./snippets.js";

/** Good enough to colour by: the code itself does not depend on it. */
const STRING = /("(?:[^"\\\n]|\\.)*":?|'[^'\n]*')/;

function coloured(piece, index) {
  const isValue = index % 2 && !piece.endsWith(":");
  return isValue ? element("span", { className: "string" }, piece) : piece;
}

export function showCode(request, server) {
  const code = (byId("code-curl").checked ? curl : python)(request, server);
  // Leaving the same code alone keeps what is selected in it.
  if (byId("code").textContent !== code) byId("code").replaceChildren(...code.split(STRING).map(coloured));
  byId("code-clip").hidden = !request.reference || Boolean(request.reference.check);
}

export function enableCopying() {
  let reset;
  onPress("copy", async () => {
    clearTimeout(reset);
    try {
      await navigator.clipboard.writeText(`${byId("code").textContent}\n`);
      setText("copy-label", "Copied");
    } catch {
      // Pages that come over plain HTTP from another machine have no clipboard API.
      getSelection().selectAllChildren(byId("code"));
      setText("copy-label", document.execCommand("copy") ? "Copied" : "Selected");
    }
    reset = setTimeout(() => setText("copy-label", "Copy"), 2000);
  });
}

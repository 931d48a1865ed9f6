// Fills the instructions dialog with the environment's text and examples.

import { callApi } from "./api.js";
import { createElement, getElement, setTexts } from "./dom.js";
import { formatActionWithArrow } from "./format.js";

export async function renderInstructions(envSpec) {
  setTexts({ instructions: envSpec.instructions });
  for (const [index, { action, good: isGood, why: explanation }] of envSpec.examples.entries()) {
    const verdict = createElement("strong", {}, `${formatActionWithArrow(action)} is ${isGood ? "✓ good" : "✗ bad"}. `);
    const image = createElement("img", { alt: "" });
    getElement("examples").append(createElement("figure", {}, image, createElement("figcaption", {}, verdict, explanation)));
    callApi("GET", `examples/${index}`, { responseType: "blob" }).then(
      (png) => (image.src = URL.createObjectURL(png)),
      () => image.remove(),
    );
  }
}

// Runs the commands of the owner's page. Each runs once per click, and the page is refreshed after it.

import { callApi } from "./api.js";
import { createElement, getElement, setTexts } from "./dom.js";

const busyElements = new WeakSet();
let refreshPage;

export const setRefreshCallback = (callback) => (refreshPage = callback);
export const formatLink = (page, token) => new URL(`../../${page}/${token}/`, location).href;

// The second click of a double click would hit the button that replaced the first, such as Resume after Pause.
function ignoreRepeatedClick(event) {
  if (event.detail < 2 || !event.target.closest(":is(td, form, .commands) button")) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", ignoreRepeatedClick, { capture: true });

async function runExclusively(element, command) {
  if (busyElements.has(element)) return;
  busyElements.add(element);
  element.ariaBusy = "true";
  try {
    await command();
    await refreshPage();
  } finally {
    busyElements.delete(element);
    element.ariaBusy = null;
  }
}

/** Returns a click handler that runs `command`, after the owner accepts `confirmation` if there is one. */
export function createClickHandler(command, confirmation) {
  return ({ currentTarget }) =>
    runExclusively(currentTarget, async () => {
      setTexts({ notice: "" });
      if (!confirmation || confirm(confirmation)) await command();
    });
}

/** Replaces the field name that starts a validation error with that field's label. */
function describeError(form, { message }) {
  const [, name, reason] = message.match(/^(?:'(\w+)'|\d+): (.*)/s) ?? [];
  const label = form.elements[name]?.labels[0].firstChild.textContent.trim();
  return label ? `${label}: ${reason}` : (reason ?? message);
}

/** Passes the non-empty fields to `submitFields`, and shows its result or error message in the form's `<output>`. */
export function bindForm(formId, submitFields) {
  const form = getElement(formId);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const entries = [...form.elements]
      .filter(({ name, value }) => name && value)
      .map(({ name, type, value, checked }) => [name, { number: Number(value), checkbox: checked }[type] ?? value]);
    runExclusively(form, async () => {
      const text = await submitFields(Object.fromEntries(entries), form).catch((error) => describeError(form, error));
      form.querySelector("output").value = text ?? "";
    });
  });
}

export async function downloadFile(path, fileName) {
  const href = URL.createObjectURL(await callApi("GET", path, { responseType: "blob" }));
  createElement("a", { href, download: fileName }).click();
}

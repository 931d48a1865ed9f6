// DOM access. Strings are inserted as text nodes and never parsed as HTML.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Skips elements whose text is unchanged, because screen readers announce every assignment. */
export function setTexts(textsById) {
  for (const [id, text] of Object.entries(textsById)) {
    const element = getElement(id);
    if (element.textContent !== String(text)) element.textContent = text;
  }
}

/** Hides each element whose `data-NAME` attribute is not among `values`, and shows the others. */
export function showMatchingElements(name, values) {
  for (const element of document.querySelectorAll(`[data-${name}]`)) {
    element.hidden = !values.includes(element.getAttribute(`data-${name}`));
  }
}

addEventListener("unhandledrejection", (event) => setTexts({ notice: event.reason.message }));

// The buttons that name a better action, with their keyboard shortcuts.

import { createElement, getElement } from "./dom.js";
import { formatActionWithArrow, isUnnamedAction } from "./format.js";

const MAX_UNFILTERED_ACTIONS = 18;

/** The action indices in display order, in which LEFT precedes its counterpart RIGHT. */
function getDisplayOrder(actionNames) {
  const indices = [...actionNames.keys()];
  const names = actionNames.map((name) => name.toUpperCase());
  for (const [rightIndex, name] of names.entries()) {
    const leftIndex = names.indexOf(name.replace("RIGHT", "LEFT"));
    if (leftIndex > rightIndex) [indices[rightIndex], indices[leftIndex]] = [indices[leftIndex], indices[rightIndex]];
  }
  return indices;
}

/** Appends one button per action, and returns their controls. The key of an unnamed action is its number. */
export function createActionButtons(actionNames, onSelect) {
  const container = getElement("better-actions");
  const filterInput = getElement("action-filter");
  filterInput.hidden = actionNames.length <= MAX_UNFILTERED_ACTIONS;
  filterInput.addEventListener("input", () => {
    const words = filterInput.value.toLowerCase().split(/\s+/);
    for (const button of container.children) {
      button.hidden = !words.every((word) => button.lastChild.textContent.toLowerCase().includes(word));
    }
  });
  const areUnnamed = actionNames.every(isUnnamedAction);
  return getDisplayOrder(actionNames).map((actionIndex, displayIndex) => {
    const id = `better-${actionIndex}`;
    const name = actionNames[actionIndex];
    const number = areUnnamed ? name : String(displayIndex + 1);
    const key = number.length === 1 ? number : null;
    container.append(createElement("button", { id }, key ? createElement("kbd", {}, key) : "", ` ${formatActionWithArrow(name)}`));
    return { id, key, onClick: () => onSelect(actionIndex) };
  });
}

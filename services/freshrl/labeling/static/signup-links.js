// The crowd links on the owner's page, and the form that creates or edits one.

import { callApi } from "./api.js";
import { updateText } from "./data-table.js";
import { getElement, setTexts } from "./dom.js";
import { formatInteger } from "./format.js";
import { bindForm, createClickHandler, formatLink } from "./owner-commands.js";

const PROLIFIC_PARAMETERS = ["PROLIFIC_PID", "STUDY_ID", "SESSION_ID"];

const form = getElement("signup-link");
const itemsByLinkId = new Map();
let editedLinkId = null;

const listParameters = (config) => [config.id_parameter, ...config.other_parameters];

/** Prolific's parameters get the placeholders that it substitutes. */
function formatSignupUrl(token, parameters) {
  const hasPlaceholders = parameters.every((name) => PROLIFIC_PARAMETERS.includes(name));
  return formatLink("join", token) + (hasPlaceholders ? `?${parameters.map((name) => `${name}={{%${name}%}}`).join("&")}` : "");
}

/** Fills the form from `link`, or resets it for a new link if `link` is null. */
function selectLink(link) {
  editedLinkId = link?.id ?? null;
  form.reset();
  const values = link ? { ...link.config, parameters: listParameters(link.config).join(" ") } : {};
  for (const [name, value] of Object.entries(values)) {
    if (form.elements[name]) form.elements[name].value = value ?? "";
  }
  form.elements.parameters.readOnly = link !== null;
  getElement("cancel-edit").hidden = link === null;
  setTexts({ "signup-title": link ? `Edit crowd link ${link.id}` : "Invite a crowd", "signup-submit": link ? "Save" : "Make a link" });
}

function renderLink(item, link) {
  const { id, token, config, is_closed: isClosed, budget_shortfall: shortfall } = link;
  const stateTexts = Object.entries(link.state_counts).map(([state, count]) => `${count} ${state.replace("_", " ")}`);
  const toggleText = isClosed ? "Reopen" : "Close";
  const textsBySelector = {
    strong: `${isClosed ? "Closed" : "Open"}: ${link.taken_places} of ${formatInteger(config.places)} places taken`,
    ".summary": [`Link ${id}`, `${formatInteger(config.quota)} answers each`, ...stateTexts].join(" · "),
    code: token ? formatSignupUrl(token, listParameters(config)) : "The URL cannot be shown: an earlier version made this link, or its secret is lost.",
    ".warning": shortfall ? `The budget is ${formatInteger(shortfall)} answers too small to fill this link.` : "",
    ".toggle": toggleText,
  };
  for (const [selector, text] of Object.entries(textsBySelector)) updateText(item.querySelector(selector), text);
  Object.assign(item.querySelector(".toggle"), {
    ariaLabel: `${toggleText} crowd link ${id}`,
    onclick: createClickHandler(() => callApi("PATCH", "owner/entrances", { body: { id, is_closed: !isClosed } })),
  });
  Object.assign(item.querySelector(".edit"), {
    ariaLabel: `Edit crowd link ${id}`,
    onclick() {
      selectLink(link);
      form.elements.places.focus();
    },
  });
}

export function renderSignupLinks(links) {
  for (const [id, item] of itemsByLinkId) {
    if (!links.some((link) => link.id === id) && itemsByLinkId.delete(id)) item.remove();
  }
  for (const link of links) {
    if (!itemsByLinkId.has(link.id)) {
      const item = getElement("signup-link-template").content.firstElementChild.cloneNode(true);
      itemsByLinkId.set(link.id, getElement("signup-links").appendChild(item));
    }
    renderLink(itemsByLinkId.get(link.id), link);
  }
  getElement("signup-panel").hidden = !links.length;
}

bindForm("signup-link", async ({ parameters, ...fields }) => {
  const [idParameter, ...otherParameters] = parameters.split(/[\s,]+/).filter(Boolean);
  const config = { ...fields, id_parameter: idParameter, other_parameters: otherParameters };
  const response = await (editedLinkId
    ? callApi("PATCH", "owner/entrances", { body: { id: editedLinkId, config } })
    : callApi("POST", "owner/entrances", { body: config }));
  selectLink(null);
  return response ? formatSignupUrl(response.token, listParameters(config)) : "Saved";
});
getElement("cancel-edit").addEventListener("click", () => selectLink(null));

// The table of links on the owner's page, and link revocation.

import { callApi } from "./api.js";
import { DataTable } from "./data-table.js";
import { getElement } from "./dom.js";
import { bindForm, createClickHandler } from "./owner-commands.js";

const DATE_FORMAT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

const getStatus = ({ revoked_at: revokedAt }) => (revokedAt ? "revoked" : "active");
const getCreationTime = ({ created_at: createdAt }) => (createdAt ? Date.parse(createdAt) : null);
const formatConfirmation = (description) => `Revoke ${description}? Labels are kept. This cannot be undone.`;
const revokeLinks = (target) => callApi("POST", "owner/revocations", { body: { target } });

function getCommands({ id, kind, name, isCurrent, revoked_at: revokedAt }) {
  if (revokedAt) return [];
  const description = `${kind} link ${id}${name ? ` of ${name}` : ""}`;
  const confirmation = formatConfirmation(isCurrent ? "the link that this page uses" : `the ${description}`);
  return [{ text: "Revoke", ariaLabel: `Revoke ${description}`, onclick: createClickHandler(() => revokeLinks(id), confirmation) }];
}

const linkTable = new DataTable(getElement("link-panel"), {
  getStatus,
  getCommands,
  columns: [
    { title: "Labeler", className: "identifier", getText: ({ name, isCurrent }) => `${name ?? "–"}${isCurrent ? " (this page)" : ""}` },
    { title: "Kind", getText: ({ kind }) => kind },
    { title: "Status", getText: getStatus },
    { title: "Id", className: "code", getText: ({ id }) => id },
    { title: "Created", getText: (link) => (link.created_at ? DATE_FORMAT.format(getCreationTime(link)) : "–"), getSortValue: getCreationTime },
  ],
});

/** Newest first. */
export function renderLinks({ links, current_id: currentLinkId }) {
  linkTable.render(links.map((link) => ({ ...link, isCurrent: link.id === currentLinkId })).reverse());
}

bindForm("revoke", async ({ target }) => (confirm(formatConfirmation(target)) ? `${(await revokeLinks(target)).length} revoked` : ""));

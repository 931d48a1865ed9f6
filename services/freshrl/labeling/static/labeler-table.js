// The table of labelers on the owner's page, with its moderation buttons.

import { callApi } from "./api.js";
import { DataTable } from "./data-table.js";
import { getElement, setTexts } from "./dom.js";
import { formatInteger, formatPercent } from "./format.js";
import { createClickHandler } from "./owner-commands.js";

const COMMANDS_BY_STATUS = {
  owner: [],
  erased: [],
  unchecked: ["Pause", "Ban", "Erase"],
  qualifying: ["Pause", "Ban", "Erase"],
  active: ["Pause", "Ban", "Erase"],
  paused: ["Resume", "Ban", "Erase"],
  failed: ["Resume", "Ban", "Erase"],
  banned: ["Resume", "Erase"],
};
const CONSEQUENCES = {
  Ban: "Their labels leave training, and the FNN is trained again from the start.",
  Erase:
    "Their name, ids and comments are deleted, and the FNN is trained again without their labels. " +
    "Settle any payment first. This cannot be undone.",
};

function getStatus({ standing: status, gold_asked: goldCount, is_erased: isErased }) {
  if (isErased) return "erased";
  return status === "qualifying" && !goldCount ? "unchecked" : status;
}

/** A participant's name is PARAMETER:ID. */
function formatName({ name, role, visit }) {
  if (role === "teacher") return `${name} (simulated)`;
  return visit ? name.slice(name.indexOf(":") + 1) : name;
}

const getGoldAccuracy = ({ gold_right: correctCount, gold_asked: goldCount }) => (goldCount ? correctCount / goldCount : null);

async function sendCommand(labelerId, command) {
  if (command !== "Erase") return callApi("POST", `owner/labelers/${labelerId}`, { body: { order: command.toLowerCase() } });
  const { pseudonym } = await callApi("DELETE", `owner/labelers/${labelerId}`);
  setTexts({ notice: `Erased. The labeler's pseudonym is ${pseudonym}.` });
}

function getCommands(labeler) {
  return COMMANDS_BY_STATUS[getStatus(labeler)].map((command) => {
    const ariaLabel = `${command} ${formatName(labeler)}`;
    const confirmation = CONSEQUENCES[command] && `${ariaLabel}? ${CONSEQUENCES[command]}`;
    return { text: command, ariaLabel, onclick: createClickHandler(() => sendCommand(labeler.id, command), confirmation) };
  });
}

export const labelerTable = new DataTable(getElement("labeler-panel"), {
  getStatus,
  getCommands,
  columns: [
    { title: "Name", className: "identifier", getText: formatName },
    { title: "Status", className: "status", getText: getStatus },
    {
      title: "Answers",
      getText: ({ answered, quota }) => formatInteger(answered) + (quota ? ` of ${formatInteger(quota)}` : ""),
      getSortValue: ({ answered }) => answered,
    },
    { title: "Per minute", getText: ({ pace }) => formatInteger(pace), getSortValue: ({ pace }) => pace },
    { title: "Agreement", getText: ({ agreement }) => formatPercent(agreement), getSortValue: ({ agreement }) => agreement },
    {
      title: "Gold",
      getText: (labeler) => formatPercent(getGoldAccuracy(labeler)) + (labeler.gold_asked ? ` of ${labeler.gold_asked}` : ""),
      getSortValue: getGoldAccuracy,
    },
    { title: "Weight", getText: ({ weight }) => weight.toFixed(2), getSortValue: ({ weight }) => weight },
    { title: "Comment", className: "comment", getText: ({ comment }) => comment ?? "" },
  ],
});

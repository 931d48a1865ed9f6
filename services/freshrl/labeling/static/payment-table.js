// The submissions of one study on the owner's page, and their ids for bulk approval.

import { DataTable } from "./data-table.js";
import { createElement, getElement, setTexts } from "./dom.js";
import { formatInteger } from "./format.js";
import { createClickHandler, downloadFile } from "./owner-commands.js";

const PAYMENT_TEXTS = { approve: "approve", partial: "pay for time", none: "–" };

const studySelect = getElement("study");
const approvalList = getElement("approval-list");
let report;

const formatParameters = ({ parameters, study }) => Object.values(parameters).filter((value) => value !== study).join(" ");

const paymentTable = new DataTable(getElement("payment-panel"), {
  getStatus: ({ state }) => state,
  columns: [
    { title: "Participant", className: "identifier", getText: ({ participant_id: participantId }) => participantId ?? "–" },
    { title: "State", className: "status", getText: ({ state }) => state.replace("_", " ") },
    { title: "Payment", getText: ({ payment }) => PAYMENT_TEXTS[payment] },
    { title: "Code shown", className: "code", getText: ({ code }) => code ?? "–" },
    { title: "Answers", getText: ({ answered }) => formatInteger(answered), getSortValue: ({ answered }) => answered },
    { title: "Minutes", getText: ({ minutes }) => minutes.toFixed(1), getSortValue: ({ minutes }) => minutes },
    { title: "Session", className: "code", getText: formatParameters },
  ],
});

function renderSelectedStudy() {
  const submissions = report.submissions.filter(({ study }) => study === studySelect.value);
  const ids = report.approvals.find(({ study }) => study === studySelect.value)?.participant_ids ?? [];
  paymentTable.render(submissions);
  if (approvalList.value !== ids.join("\n")) approvalList.value = ids.join("\n");
  setTexts({ "approval-count": ids.length, "partial-count": submissions.filter(({ payment }) => payment === "partial").length });
}

/** The latest study is selected at first. */
export function renderPayments(paymentReport) {
  report = paymentReport;
  const studies = [...new Set(report.submissions.map(({ study }) => study))];
  const selectedStudy = studySelect.value || studies.at(-1);
  if (studies.length !== studySelect.length) {
    studySelect.replaceChildren(...studies.map((study) => createElement("option", { selected: study === selectedStudy }, study)));
  }
  getElement("payment-panel").hidden = !studies.length;
  renderSelectedStudy();
}

studySelect.addEventListener("change", renderSelectedStudy);
getElement("download-payments").onclick = createClickHandler(() => downloadFile("owner/payments.csv", "payments.csv"));
getElement("copy-approvals").onclick = createClickHandler(async () => {
  approvalList.select();
  await navigator.clipboard?.writeText(approvalList.value); // browsers offer it only on HTTPS and loopback
  setTexts({ notice: navigator.clipboard ? "The ids are copied." : "The ids are selected: copy them." });
});

// Entry point of the label browser: filters and pages. The URL's query holds both, so that they survive a reload.
// The order is fetched once per search, so a page does not shift while its labels are edited.

import { callApi } from "./api.js";
import { getElement, setTexts } from "./dom.js";
import { formatInteger } from "./format.js";
import { fetchLabels, LabelCard } from "./label-card.js";
import { formatLabelerName, VERDICT_NAMES } from "./label-text.js";

const PAGE_SIZE = 12;

const filterForm = getElement("filters");
const pageInput = getElement("page-number");
const { game: envSpec, crowd } = await callApi("GET", "owner/overview");
let labelIds = [];
let pageNumber = 1;
let searchCount = 0; // a response is discarded if a later request was sent
let pageLoadCount = 0;

const getFilters = () => [...new FormData(filterForm)].filter(([, value]) => value);

async function searchLabels(firstPageNumber = 1) {
  const searchNumber = ++searchCount;
  const { ids } = await callApi("GET", `owner/label-browser/ids?${new URLSearchParams(getFilters())}`);
  if (searchNumber !== searchCount) return;
  labelIds = ids;
  await showPage(firstPageNumber);
}

async function showPage(requestedNumber) {
  const pageCount = Math.max(1, Math.ceil(labelIds.length / PAGE_SIZE));
  pageNumber = Math.min(pageCount, Math.max(1, Math.floor(requestedNumber) || 1));
  const loadNumber = ++pageLoadCount;
  const start = (pageNumber - 1) * PAGE_SIZE;
  const pageIds = labelIds.slice(start, start + PAGE_SIZE);
  const labels = pageIds.length ? await fetchLabels(pageIds) : [];
  if (loadNumber !== pageLoadCount) return;
  getElement("labels").replaceChildren(...labels.map((label) => new LabelCard(label, envSpec).element));
  const range = `${formatInteger(start + 1)} to ${formatInteger(start + pageIds.length)} of ${formatInteger(labelIds.length)}`;
  setTexts({ summary: pageIds.length ? `Labels ${range}` : "No label matches.", "page-count": formatInteger(pageCount), notice: "" });
  Object.assign(pageInput, { value: pageNumber, max: pageCount });
  getElement("pagination").hidden = pageCount === 1;
  getElement("previous-page").disabled = pageNumber === 1;
  getElement("next-page").disabled = pageNumber === pageCount;
  history.replaceState(null, "", `?${new URLSearchParams([...getFilters(), ["page", pageNumber]])}`);
}

async function changePage(requestedNumber) {
  await showPage(requestedNumber);
  getElement("summary").focus();
}

setTexts({ "env-name": envSpec.name });
filterForm.elements.labeler.append(...crowd.labelers.map((labeler) => new Option(formatLabelerName(labeler), labeler.id)));
filterForm.elements.verdict.append(...Object.entries(VERDICT_NAMES).map(([verdict, name]) => new Option(name, verdict)));
const urlParameters = new URLSearchParams(location.search);
for (const select of filterForm.querySelectorAll("select")) {
  select.selectedIndex = Math.max(0, [...select.options].findIndex(({ value }) => value === urlParameters.get(select.name)));
}

filterForm.addEventListener("change", () => searchLabels());
filterForm.addEventListener("submit", (event) => {
  event.preventDefault();
  searchLabels();
});
pageInput.addEventListener("change", () => changePage(pageInput.valueAsNumber));
getElement("previous-page").addEventListener("click", () => changePage(pageNumber - 1));
getElement("next-page").addEventListener("click", () => changePage(pageNumber + 1));
await searchLabels(Number(urlParameters.get("page")));

// A table with sortable columns and a search field, for the owner's page.

import { createElement } from "./dom.js";

const collator = new Intl.Collator("en");

/** Numbers compare by value and texts alphabetically. A missing value is the lowest. */
function compareValues(first, second) {
  if (first === null || second === null) return (first !== null) - (second !== null);
  return typeof first === "number" ? first - second : collator.compare(first, second);
}

/** Keeps a selection in `element` if its text is unchanged. */
export function updateText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Fills `panel`, which holds a search input, a `.row-count` and an empty `<table>` with a `<tbody>`.
 *
 * A column is `{ title, className, getText(item), getSortValue(item) }`; without `getSortValue` it sorts by its text.
 * `getCommands(item)` returns a row's buttons as `{ text, ariaLabel, onclick }`, and `getStatus(item)` its `data-status`.
 * Rows are updated in place by `item.id`, so that a refresh loses neither a click, the focus nor a selection.
 */
export class DataTable {
  #rowsById = new Map();
  #items = [];
  #sortColumn = null;
  #sortDirection = 1;

  constructor(panel, { columns, getStatus, getCommands }) {
    Object.assign(this, { columns, getStatus, getCommands });
    this.body = panel.querySelector("tbody");
    this.searchInput = panel.querySelector("[type=search]");
    this.rowCount = panel.querySelector(".row-count");
    this.headers = columns.map((column) =>
      createElement("th", {}, createElement("button", { onclick: () => this.#sortBy(column) }, column.title)),
    );
    const headerRow = panel.querySelector("table").createTHead().insertRow();
    headerRow.append(...this.headers, ...(getCommands ? [createElement("th", {}, "Actions")] : []));
    this.searchInput.addEventListener("input", () => this.#filterRows());
  }

  render(items) {
    this.#items = items;
    const ids = new Set(items.map(({ id }) => id));
    for (const [id, row] of this.#rowsById) {
      if (!ids.has(id) && this.#rowsById.delete(id)) row.remove();
    }
    for (const item of items) this.#renderRow(item);
    // Moving rows under the pointer or the focus would direct a click at another row.
    if (!this.body.matches(":hover, :focus-within")) this.#orderRows();
    this.#filterRows();
  }

  #renderRow(item) {
    const row = this.#getOrCreateRow(item.id);
    row.dataset.status = this.getStatus(item);
    for (const [index, { getText }] of this.columns.entries()) updateText(row.cells[index], getText(item));
    if (!this.getCommands) return;
    const commands = this.getCommands(item);
    const buttonCell = row.lastChild;
    for (const [index, { text, ...properties }] of commands.entries()) {
      updateText(Object.assign(buttonCell.children[index] ?? buttonCell.appendChild(createElement("button")), properties), text);
    }
    while (buttonCell.children.length > commands.length) buttonCell.lastChild.remove();
  }

  #getOrCreateRow(id) {
    if (!this.#rowsById.has(id)) {
      const cells = this.columns.map(({ className = "" }) => createElement("td", { className }));
      if (this.getCommands) cells.push(createElement("td"));
      this.#rowsById.set(id, this.body.appendChild(createElement("tr", {}, ...cells)));
    }
    return this.#rowsById.get(id);
  }

  #sortBy(column) {
    this.#sortDirection = column === this.#sortColumn ? -this.#sortDirection : 1;
    this.#sortColumn = column;
    for (const [index, header] of this.headers.entries()) {
      header.ariaSort = this.columns[index] === column ? (this.#sortDirection > 0 ? "ascending" : "descending") : null;
    }
    this.#orderRows();
  }

  #orderRows() {
    const getValue = this.#sortColumn?.getSortValue ?? this.#sortColumn?.getText ?? (() => null);
    const items = this.#items.toSorted((first, second) => this.#sortDirection * compareValues(getValue(first), getValue(second)));
    const rows = items.map(({ id }) => this.#rowsById.get(id));
    if (rows.some((row, index) => row !== this.body.children[index])) this.body.append(...rows);
  }

  /** A row matches if its columns contain every word of the query. */
  #filterRows() {
    const words = this.searchInput.value.toLowerCase().split(/\s+/);
    let matchCount = 0;
    for (const item of this.#items) {
      const text = this.columns.map(({ getText }) => getText(item)).join(" ").toLowerCase();
      const isMatch = words.every((word) => text.includes(word));
      this.#rowsById.get(item.id).hidden = !isMatch;
      matchCount += isMatch;
    }
    updateText(this.rowCount, matchCount === this.#items.length ? `${matchCount}` : `${matchCount} of ${this.#items.length}`);
  }
}

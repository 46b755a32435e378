// The part of a form that says what a new task reads, and writes its prompt.

import { element, field, tickBox } from "../dom.js";
import { cellText } from "../words.js";

const UNNAMEABLE = /[{}"\n]/; // a prompt cannot name a column with one of these

export class PromptForm {
  #columns;
  #instruction = element("textarea", { rows: 1, placeholder: "e.g. Which team should handle this ticket?" });
  #byPassages;

  constructor(table) {
    const length = (column) => table.rows.reduce((total, row) => total + cellText(row[column]).length, 0);
    const areDocuments = table.columns.join() === "file,text";
    const likeliest = areDocuments ? "text" : table.columns.toSorted((a, b) => length(b) - length(a))[0];
    this.#columns = table.columns.map((value) =>
      element("input", { type: "checkbox", value, checked: value === likeliest }),
    );
    this.#byPassages = element("input", { type: "checkbox", checked: areDocuments });

    const wholeRow = element(
      "p.hint",
      "A ticked column has a quotation mark, a brace or a line break in its name, so all columns will be read.",
    );
    const check = () => {
      this.#columns[0].setCustomValidity(this.#ticked.length ? "" : "Tick at least one column.");
      wholeRow.hidden = !this.#readsWholeRow;
    };
    this.node = element(
      "fieldset.stack.close",
      { onchange: check },
      element("legend", "Which columns should be read?"),
      element(
        "div.ticks",
        this.#columns.map((input) => tickBox(input.value, input)),
      ),
      wholeRow,
    );
    this.options = [
      field("Instruction", this.#instruction, "The model reads this before each row. Most tasks need none."),
      tickBox("In a long text, read only the passages that matter", this.#byPassages),
    ];
    check();
  }

  read() {
    const instruction = this.#instruction.value.trim().replace(/[{}]/g, "$&$&");
    const ticked = this.#ticked;
    const cells = ticked.map((column) => (ticked[1] ? `${column}: {${column}}` : `{${column}}`));
    const prompt = [instruction, ...(this.#readsWholeRow ? ["{record}"] : cells)].filter(Boolean).join("\n");
    return { prompt, long: this.#byPassages.checked ? "passages" : undefined };
  }

  get #ticked() {
    return this.#columns.filter(({ checked }) => checked).map(({ value }) => value);
  }

  get #readsWholeRow() {
    return this.#ticked.some((column) => UNNAMEABLE.test(column));
  }
}

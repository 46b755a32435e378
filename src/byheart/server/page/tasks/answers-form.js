// The part of a form that says what a task fills in: labels or fields.

import { button, element, field, fill, select, tickBox } from "../dom.js";

const TYPES = {
  quote: "Words from the text",
  money: "Amount of money",
  date: "Date",
  email: "Email address",
  string: "Free text",
  integer: "Whole number",
  number: "Number",
  boolean: "Yes or no",
};
const DATE_ORDERS = {
  "": "Work it out from the row",
  dmy: "3 April (day first)",
  mdy: "4 March (month first)",
  ymd: "4 March (year first)",
};

/** Whether the form can show this definition without losing any of it. */
export const isEditable = ({ labels, fields }) =>
  Array.isArray(fields)
    ? fields.every((item) => Object.hasOwn(TYPES, item.split(":")[1]))
    : typeof labels === "object" && labels !== null && !labelNames(labels).some((name) => /: |\n/.test(name));

const labelNames = (labels) => (Array.isArray(labels) ? labels : Object.keys(labels));

export class AnswersForm {
  #wantsLabels = element("input", { type: "radio", name: "kind" });
  #wantsFields = element("input", { type: "radio", name: "kind" });
  #labels = element("textarea", {
    rows: 4,
    required: true,
    placeholder: "e.g. billing\nshipping: parcels and delivery",
  });
  #several = element("input", { type: "checkbox" });
  #fields = new Map(); // each one's inputs, by its element
  #list = element("div.stack.close");
  #dateOrder;

  constructor({ labels = [], multi_label, fields, date_order } = {}) {
    const line = ([name, description]) => (description ? `${name}: ${description}` : name);
    this.#labels.value = (Array.isArray(labels) ? labels : Object.entries(labels ?? {}).map(line)).join("\n");
    this.#several.checked = Boolean(multi_label);
    this.#dateOrder = select(DATE_ORDERS, date_order);
    (fields ? this.#wantsFields : this.#wantsLabels).checked = true;
    const dates = field("The date 03/04 means", this.#dateOrder);
    const add = button("button", "Add a field", () => this.#addField().focus());
    const forFields = element("fieldset.stack", this.#list, add, dates);
    const forLabels = element(
      "fieldset.stack",
      field("Labels", this.#labels, "Write one on each line. After a colon, you may say what it stands for."),
      tickBox("A row may have several labels, or none", this.#several),
    );
    const choices = element(
      "div.pair",
      choice(this.#wantsLabels, "A label", "Sort the rows into groups that you name."),
      choice(this.#wantsFields, "Fields", "Pull out values, such as a date or a total."),
    );
    for (const item of fields ?? [":quote"]) this.#addField(...item.split(":"));

    const showWhatApplies = () => {
      forLabels.hidden = forLabels.disabled = !this.#wantsLabels.checked;
      forFields.hidden = forFields.disabled = this.#wantsLabels.checked;
      dates.hidden = ![...this.#fields.values()].some(({ type }) => type.value === "date");
    };
    const legend = element("legend", "What should each row get?");
    this.node = element(
      "fieldset.stack",
      { onchange: showWhatApplies },
      legend,
      choices,
      forLabels,
      forFields,
    );
    showWhatApplies();
  }

  /** The keywords of a task's body. Those that are undefined are left out of its JSON. */
  read() {
    const none = { labels: undefined, multi_label: undefined, fields: undefined, date_order: undefined };
    if (this.#wantsLabels.checked) {
      return {
        ...none,
        labels: readLabels(this.#labels.value),
        multi_label: this.#several.checked || undefined,
      };
    }
    const fields = [...this.#fields.values()].map(({ name, type, description }) =>
      [name.value.trim(), type.value, description.value.trim()].filter(Boolean).join(":"),
    );
    return { ...none, fields, date_order: this.#dateOrder.value || undefined };
  }

  #addField(name = "", type = "quote", ...description) {
    const inputs = {
      name: element("input", {
        value: name,
        required: true,
        pattern: "[^:]*[^:\\s][^:]*",
        title: "A name has no colon.",
      }),
      type: select(TYPES, type),
      description: element("input", {
        value: description.join(":"),
        placeholder: "e.g. the final amount to pay",
      }),
    };
    const row = element("div.field-row");
    const remove = () => {
      this.#fields.delete(row);
      row.remove();
      ([...this.#fields.values()].at(-1)?.name ?? this.#addField()).focus();
      this.#list.dispatchEvent(new Event("change", { bubbles: true }));
    };
    fill(
      row,
      field("Column name", inputs.name),
      field("Kind of value", inputs.type),
      field("Which one (optional)", inputs.description),
      button("button", "Remove", remove),
    );
    this.#fields.set(row, inputs);
    this.#list.append(row);
    return inputs.name;
  }
}

const choice = (input, name, meaning) =>
  element("label.choice", input, element("span", element("strong", name), element("span.hint", meaning)));

/** People also write a short list on one line, with commas. */
function readLabels(text) {
  const isOneLine = !/\n|: /.test(text.trim());
  const lines = text.split(isOneLine ? /[,;]/ : "\n").map((line) => line.trim().replace(/[,;]$/, ""));
  const pairs = lines.filter(Boolean).map((line) => line.split(/: (.*)/).map((part) => part.trim()));
  if (!pairs.some(([, description]) => description)) return pairs.map(([name]) => name);
  return Object.fromEntries(pairs.map(([name, description]) => [name, description || null]));
}

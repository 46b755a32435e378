// The three ways to a run: a new task for a table, a new table for a task, and a change to a task.

import { call, get, languageModels, path } from "../api.js";
import { element, field, link, select } from "../dom.js";
import { cellText, count } from "../words.js";
import { AnswersForm } from "./answers-form.js";
import { purpose } from "./describe.js";
import { Preview } from "./preview.js";
import { PromptForm } from "./prompt-form.js";

const ROWS_SHOWN = 3;

export async function newTaskScreen(signal, tableId) {
  const [table, tasks, models] = await Promise.all([
    get(path`v1/tables/${tableId}`, signal),
    get("v1/tasks", signal),
    languageModels(signal),
  ]);
  const [answers, prompt] = [new AnswersForm(), new PromptForm(table)];
  const name = element("input", {
    value: freeName(table.name, tasks.data),
    required: true,
    maxLength: 64,
    pattern: "[A-Za-z0-9][\\w.\\-]*",
    title: "Use letters, digits, dots and dashes, with no spaces.",
  });
  const model = select(Object.fromEntries(models.map((each) => [each, each])));
  let draft = null; // the name under which the last try was saved

  async function save() {
    const [wanted, body] = [name.value, { model: model.value, ...prompt.read(), ...answers.read() }];
    // A try replaces the one before it, or the task would start with a row of pointless revisions.
    const { data } = await get("v1/tasks", signal);
    const last = data.find((task) => task.name === draft && task.revision === 1 && !task.taught);
    if (data.some((task) => task !== last && task.name === wanted)) {
      throw new Error(`there is already a task named ${wanted}; give this one another name`);
    }
    if (last) await call("DELETE", path`v1/tasks/${draft}`);
    draft = wanted;
    return call("PUT", path`v1/tasks/${draft}`, { body });
  }

  const preview = new Preview({ table: table.id }, table.row_count, signal);
  const others = tasks.data.map((task) =>
    link("a.button", path`#/tasks/${task.name}/try/${table.id}`, task.name),
  );
  return element(
    "div.stack.wide",
    link("a.back", "#/tasks", "All tasks"),
    element("h1", "New task"),
    firstRows(table),
    others.length > 0 &&
      element(
        "details.stack",
        element("summary", "Use a task that you already have"),
        element("div.actions", others),
      ),
    taskForm(preview, save, [
      answers.node,
      prompt.node,
      field("Name of the task", name, "You can use the task again for other tables."),
      element("details.stack", element("summary", "More options"), prompt.options, field("Model", model)),
    ]),
    preview.node,
  );
}

export async function tryScreen(signal, name, tableId) {
  const [task, table] = await Promise.all([
    get(path`v1/tasks/${name}`, signal),
    get(path`v1/tables/${tableId}`, signal),
  ]);
  const preview = new Preview({ table: table.id }, table.row_count, signal);
  preview.show(() => task);
  return element(
    "div.stack.wide",
    link("a.back", path`#/tasks/${name}`, name),
    element("h1", "Fill another table"),
    element("p.lead", purpose(task)),
    firstRows(table),
    preview.node,
  );
}

export async function changeScreen(signal, name, jobId) {
  const [task, job] = await Promise.all([
    get(path`v1/tasks/${name}`, signal),
    get(path`v1/jobs/${jobId}`, signal),
  ]);
  const answers = new AnswersForm(task.definition);
  const save = () =>
    call("PUT", path`v1/tasks/${name}`, {
      body: { ...task.definition, ...answers.read() },
    });
  const preview = new Preview({ job: job.id }, job.counts.total, signal);
  return element(
    "div.stack.wide",
    link("a.back", path`#/tasks/${name}`, name),
    element("h1", "Change the task"),
    element(
      "p.lead",
      `Trying a change saves it, and answers the first rows of ${job.name}. The task keeps what it was taught, ` +
        "where that still fits. Rows that you have only checked stay with the old table, so teach them first.",
    ),
    taskForm(preview, save, [answers.node]),
    preview.node,
  );
}

function taskForm(preview, save, parts) {
  const onsubmit = (event) => {
    event.preventDefault();
    preview.show(save);
  };
  const outdate = () => preview.outdate();
  return element(
    "form.card.stack.loose",
    { onsubmit, oninput: outdate, onchange: outdate },
    parts,
    element("button.primary", "Try the first rows"),
  );
}

function firstRows({ name, columns, rows, row_count: rowCount, warnings }) {
  const line = (row) =>
    element(
      "tr",
      columns.map((column) => element("td", element("div", cellText(row[column])))),
    );
  const head = element(
    "thead",
    element(
      "tr",
      columns.map((column) => element("th", column)),
    ),
  );
  const grid = element("table", head, element("tbody", rows.slice(0, ROWS_SHOWN).map(line)));
  return element(
    "section.card.stack.close",
    element("div.title", element("h2", name), element("span.hint", count(rowCount, "row"))),
    element("div.scroller", { tabIndex: 0, role: "group", ariaLabel: "The first rows" }, grid),
    warnings.length > 0 &&
      element(
        "ul.notice.warnings",
        warnings.map((warning) => element("li", warning)),
      ),
  );
}

/** After the file, in the letters that a task's name may have. */
function freeName(fileName, tasks) {
  const words = fileName
    .replace(/\.\w+$/, "")
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .match(/[A-Za-z0-9]+/g);
  const stem = words?.join("-").toLowerCase().slice(0, 56) ?? "task";
  const taken = new Set(tasks.map(({ name }) => name));
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
  return name;
}

// Draws one row: why it is in doubt, its text, and the choices for each of its answers.

import { button, element } from "../dom.js";
import { problem } from "../problems.js";
import { answerText } from "../tasks/describe.js";
import { cellText, number, percent } from "../words.js";
import { choicesFor } from "./choices.js";
import { markedText } from "./marking.js";
import { isSame } from "./row.js";

export const STATES = {
  doubt: "In doubt",
  sure: "No doubt",
  failed: "Not answered",
  accepted: "Accepted",
  corrected: "Corrected",
};
const MOST_CELLS = 4;

export const keyed = (key, ...label) => [key && element("kbd", { ariaHidden: "true" }, key), ...label];

/** `active` is the answer that the number keys choose for. `actions` has `choose`, `accept` and `discard`. */
export function rowCard(row, active, actions) {
  const { data, job, refused } = row;
  const answers = job.answers.map((answer) => ({ answer, choices: choicesFor(row, answer) }));
  return [
    element(
      "div.title",
      element("h2", `Row ${number(row.index + 1)}`),
      element(`span.badge.${row.state}`, STATES[row.state]),
      element("span.hint.cells", shortCells(data)),
    ),
    data.error
      ? element(
          "p.notice.reasons",
          `This row could not be answered, so give its answer yourself. Cause: ${data.error}`,
        )
      : data.doubts.length > 0 &&
        element(
          "ul.notice.reasons",
          data.doubts.map(({ reason }) => element("li", reason)),
        ),
    element("div.row-text", { dir: "auto" }, markedText(data.text, marksOf(answers, active, actions))),
    data.text_is_cut && element("p.hint", "The text is too long to show whole. This is its start."),
    answers.map(({ answer, choices }) => answerGroup(row, answer, choices, answer === active, actions)),
    refused &&
      problem(
        "Your correction was not saved.",
        { message: refused.refusal },
        button("button", "Discard it", actions.discard),
      ),
  ];
}

/** The cells that tell which row this is, such as a file's name or an id. */
function shortCells({ cells, text }) {
  const short = Object.entries(cells).map(([column, cell]) => [column, cellText(cell)]);
  const telling = short.filter(([, cell]) => cell && cell.length <= 80 && cell.trim() !== text.trim());
  return telling
    .slice(0, MOST_CELLS)
    .map((pair) => pair.join(": "))
    .join(" · ");
}

/** What is chosen comes first, so that no rival hides it. Rivals are marked for the active answer alone. */
function marksOf(answers, active, { choose }) {
  const marks = { chosen: [], others: [], rivals: [] };
  for (const { answer, choices } of answers) {
    for (const { value, spans, isChosen } of choices) {
      const onclick = (event) => event.detail < 2 && choose(answer, value);
      for (const span of spans) {
        if (answer !== active) isChosen && marks.others.push({ span, kind: "mark.other", properties: {} });
        else if (isChosen) marks.chosen.push({ span, kind: "mark.chosen", properties: {} });
        else marks.rivals.push({ span, kind: "span.rival", properties: { onclick } });
      }
    }
  }
  return [...marks.chosen, ...marks.others, ...marks.rivals];
}

function answerGroup(row, answer, choices, isActive, { choose, accept }) {
  const { name, options } = answer;
  const buttons = choices.map(({ value, probability, key, isChosen }) => {
    const share = probability != null && element("small", percent(probability));
    const label = keyed(isActive && key, element("span.value", answerText(value)), share);
    return Object.assign(
      button("button.candidate", label, () => choose(answer, value)),
      { ariaPressed: String(isChosen) },
    );
  });
  const original = row.data.answers?.[name];
  const wasChanged = !row.data.error && !isSame(original, row.answers[name]);
  const needsBox = options
    ? options.length > choices.filter(({ value }) => value !== null).length
    : answer.type !== "boolean";
  return element(
    isActive ? "fieldset.answer.active" : "fieldset.answer",
    element("legend", name, wasChanged && element("span.hint", ` was ${answerText(original)}`)),
    element("div.candidates", buttons),
    needsBox && typingBox(row, answer, accept),
  );
}

function typingBox(row, { name, type, options }, accept) {
  const refused = row.refused?.answers?.[name];
  if (refused != null && !row.typed.has(name)) row.typed.set(name, cellText(refused));
  const placeholder =
    type === "date"
      ? "Or type a date, as 2026-03-25"
      : options
        ? "Or find another"
        : "Or type the right value";
  const isLong = type === "json";
  const input = element(isLong ? "textarea" : "input", {
    placeholder,
    ariaLabel: `Type the right ${name}`,
    autocomplete: "off",
  });
  input.value = row.typed.get(name) ?? (isLong ? cellText(row.answers[name]) : "");
  input.oninput = () => row.typed.set(name, input.value);
  const id = `options-${row.job.answers.findIndex((answer) => answer.name === name)}`;
  if (options) input.setAttribute("list", id);
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) accept();
  };
  const suggestions =
    options &&
    element(
      "datalist",
      { id },
      options.map((option) => new Option(option)),
    );
  return element("form.typing", { onsubmit }, input, suggestions, element("button", "Save"));
}

// Draws one row: why it is in doubt, its text, and the choices for each of its answers.

import { button, element } from "../dom.js";
import { problem } from "../problems.js";
import { answerText } from "../tasks/describe.js";
import { cellText, percent } from "../words.js";
import { choicesFor } from "./choices.js";
import { markedText } from "./marking.js";
import { isSame } from "./row.js";

const STATES = {
  doubt: "In doubt",
  sure: "Not checked",
  failed: "Not answered",
  accepted: "Accepted",
  corrected: "Corrected",
};
const MOST_CELLS = 4;
const MOST_BUTTONS = 20; // the other candidates of a long text can be clicked in the text

export const badge = ({ state }) => element(`span.badge.${state}`, STATES[state]);
export const keyed = (key, ...label) => [key && element("kbd", { ariaHidden: "true" }, key), ...label];

/** `active` is the answer that the number keys choose for. `actions` has `choose`, `accept` and `discard`. */
export function rowCard(row, active, actions) {
  const { data, job, refused } = row;
  const answers = job.answers.map((answer) => ({ answer, choices: choicesFor(row, answer) }));
  const reasons = data.doubts.map((doubt) => element("li", reasonText(doubt, job.answers)));
  if (row.state === "failed") reasons.push(element("li", "Give the answer yourself, or skip the row."));
  return [
    element("div.title", element("h2", row.name), badge(row), element("span.hint.cells", shortCells(data))),
    refused &&
      problem(
        "Your correction was not saved.",
        { message: refused.refusal },
        button("button", "Discard it", actions.discard),
      ),
    reasons.length > 0 && element("ul.notice.reasons", reasons),
    element("div.row-text", { dir: "auto" }, markedText(data.text, marksOf(answers, active, actions))),
    data.text_is_cut && element("p.hint", "The text is too long to show whole. This is its start."),
    answers.map(({ answer, choices }) => answerGroup(row, answer, choices, answer === active, actions)),
  ];
}

/** Dates are spelt out, except in a quotation from the row. With several answers, it says which is meant. */
function reasonText({ answer: name, reason }, answers) {
  const answer = answers.find((each) => each.name === name);
  const spelt = (words) => (words.startsWith('"') ? words : answerText(words, answer));
  const text = answer?.type === "date" ? reason.replace(/"[^"]*"|\d{4}-\d\d-\d\d/g, spelt) : reason;
  return answer && answers.length > 1 && !reason.includes(`sure of ${name}`)
    ? [element("b", `${name}: `), text]
    : text;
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
        if (isChosen && answer === active) marks.chosen.push({ span, kind: "mark.chosen" });
        else if (isChosen) marks.others.push({ span, kind: "mark.other" });
        else if (answer === active) marks.rivals.push({ span, kind: "span.rival", properties: { onclick } });
      }
    }
  }
  return [...marks.chosen, ...marks.others, ...marks.rivals];
}

function answerGroup(row, answer, choices, isActive, { choose, accept }) {
  const { name, options } = answer;
  const offered = choices.filter(({ key, isChosen }, place) => place < MOST_BUTTONS || key || isChosen);
  const buttons = offered.map(({ value, probability, key, isChosen }) => {
    const share = probability != null && element("small", percent(probability));
    const label = keyed(isActive && key, element("span.value", answerText(value, answer)), share);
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
    element("legend", name, wasChanged && element("span.hint", ` was ${answerText(original, answer)}`)),
    element("div.candidates", buttons),
    needsBox && typingBox(row, answer, accept),
  );
}

function typingBox(row, { name, type, options }, accept) {
  const refused = row.refused?.answers?.[name];
  if (typeof refused === "string" && !row.typed.has(name)) row.typed.set(name, refused);
  const placeholder = options ? "Or find another" : `Or type the right ${type === "date" ? "date" : "value"}`;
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
      options.map((option) => new Option(cellText(option))),
    );
  return element("form.typing", { onsubmit }, input, suggestions, element("button", "Save"));
}

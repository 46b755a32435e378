// The values that one click or key can give an answer.

import { isSame } from "./row.js";

const MOST_KEYS = 9;
const FEW_OPTIONS = 12; // more than these are left to the box that suggests them while the user types

/** Each has a `value`, its `spans`, perhaps a `probability` and a `key`, and says whether it `isChosen`. */
export function choicesFor(row, { name, type, options }) {
  const now = row.answers[name] ?? null;
  const choices = [];
  const offer = (value, more = {}) => {
    if (value != null && !choices.some((other) => isSame(other.value, value)))
      choices.push({ spans: [], ...more, value });
  };
  for (const candidate of row.data.candidates[name] ?? []) {
    if (type !== "labels" || !Array.isArray(candidate.value)) offer(candidate.value, candidate);
  }
  const fixed = type === "boolean" ? [true, false] : (options ?? []);
  if (fixed.length <= FEW_OPTIONS) for (const value of fixed) offer(value);
  for (const value of type === "labels" ? (now ?? []) : [now]) offer(value);

  choices.slice(0, MOST_KEYS).forEach((choice, place) => (choice.key = String(place + 1)));
  if (type !== "label" && type !== "labels") choices.push({ value: null, spans: [], key: "0" });
  const hasAnswer = row.state !== "failed";
  const isChosen = (value) => hasAnswer && (type === "labels" ? now?.includes(value) : isSame(value, now));
  return choices.map((choice) => ({ ...choice, isChosen: Boolean(isChosen(choice.value)) }));
}

/** The answer once a value is chosen. One of several labels is switched on or off. */
export function withChoice(row, { name, type }, value) {
  if (type !== "labels") return value;
  const now = row.answers[name] ?? [];
  return now.includes(value) ? now.filter((label) => label !== value) : [...now, value];
}

/** The row's answers with what the user has typed. A typed label joins the others. */
export function withTyped(row) {
  const answers = row.answers;
  for (const { name, type, options } of row.job.answers) {
    const text = row.typed.get(name)?.trim();
    const others = () => (answers[name] ?? []).filter((label) => options.includes(label) && label !== text);
    if (text) answers[name] = type === "labels" ? [...others(), text] : text;
  }
  return answers;
}

// A task and its answers, in words.

import { cellText, listed, number } from "../words.js";

const MOST_NAMED = 6;

export function purpose({ answers }) {
  const [{ type, options }] = answers;
  if (type === "label" || type === "labels") return `Labels each row: ${some(options)}.`;
  return `Fills in ${some(answers.map(({ name }) => name))}.`;
}

const some = (names) =>
  listed(
    names.length > MOST_NAMED + 1
      ? [...names.slice(0, MOST_NAMED), `${number(names.length - MOST_NAMED)} more`]
      : names,
  );

export function answerText(value) {
  if (value == null || value.length === 0) return "Nothing";
  if (typeof value === "boolean") return value ? "Yes" : "No";
  return Array.isArray(value) && value.every((item) => typeof item === "string")
    ? value.join(", ")
    : cellText(value);
}

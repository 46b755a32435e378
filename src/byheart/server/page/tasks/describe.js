// A task and its answers, in words.

import { cellText, listed, number } from "../words.js";

const MOST_NAMED = 6;
const AMOUNT = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 20 });
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });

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

/** As a person would write it. A value that was typed, and that the server has not read yet, stays as it is. */
export function answerText(value, { type }) {
  if (value == null || value.length === 0) return "Nothing";
  if (type === "money" && typeof value === "number") return AMOUNT.format(value);
  const day = type === "date" && new Date(value);
  if (day && day.toJSON()?.slice(0, 10) === value) return DAY.format(day);
  if (typeof value === "boolean") return value ? "Yes" : "No";
  return Array.isArray(value) && value.every((item) => typeof item === "string")
    ? value.join(", ")
    : cellText(value);
}

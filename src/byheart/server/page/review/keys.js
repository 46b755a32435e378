// What each key does in a review.

import { element } from "../dom.js";

const COMMANDS = {
  a: (desk) => desk.accept(),
  enter: (desk) => desk.accept(),
  u: (desk) => desk.undo(),
  t: (desk) => desk.startTyping(),
  arrowleft: (desk) => desk.step(-1),
  arrowright: (desk) => desk.step(1),
};
const WITH_SEVERAL_ANSWERS = {
  arrowup: (desk) => desk.turnToAnswer(-1),
  arrowdown: (desk) => desk.turnToAnswer(1),
};

export function listenToKeys(desk, { answers }, signal) {
  const commands = { ...COMMANDS, ...(answers.length > 1 && WITH_SEVERAL_ANSWERS) };

  function commandFor({ key, target, ctrlKey, metaKey, altKey }) {
    if (target.matches("input, textarea, select")) return key === "Escape" && (() => desk.card.focus());
    if (altKey || (key === "Enter" && target.matches("a, button, summary"))) return null;
    if (ctrlKey || metaKey) return key === "z" && commands.u;
    return /^\d$/.test(key) ? () => desk.chooseByKey(key) : commands[key.toLowerCase()];
  }

  function hear(event) {
    const command = desk.card.offsetParent && commandFor(event); // it is hidden while a key is asked for
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) command(desk); // a held key must not accept rows unseen
  }

  document.addEventListener("keydown", hear, { signal });
}

export const keysHint = ({ answers }) => [
  "A number key chooses an answer. ",
  element("span.typing-hint", "T lets you type one. "),
  answers.length > 1 && "The up and down arrows go from field to field. ",
  "Each check is saved at once.",
];

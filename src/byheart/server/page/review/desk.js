// Where rows are checked: the current row, the list around it, and what each key and button does.

import { button, element, fill } from "../dom.js";
import { problem } from "../problems.js";
import { answerText } from "../tasks/describe.js";
import { number } from "../words.js";
import { keyed, rowCard, STATES } from "./card.js";
import { choicesFor, withChoice } from "./choices.js";
import { outbox } from "./outbox.js";
import { Queue } from "./queue.js";

const LISTED = 8; // rows

export class Desk {
  #job;
  #signal;
  #known = new Map();
  #queue;
  #active = 0; // the place of the answer that the number keys choose for
  #history = []; // for each check, its `row` and the right answers `before` it
  #shown = null; // the row that is drawn
  #failure = null; // why the next rows could not be fetched
  #said = element("p.hint.said", { ariaLive: "polite" });
  #body = element("div.stack");
  #accept = button("button.primary", "", () => this.accept());
  #undo = button("button", keyed("U", "Undo"), () => this.undo());
  #uncheck = button("button.plain", "Remove my check", () => this.#check(null));
  #controls = element(
    "div.actions.controls",
    this.#accept,
    this.#undo,
    this.#uncheck,
    element("span.gap"),
    button("button", keyed("←", "Back"), () => this.step(-1)),
    button("button", keyed("→", "Skip"), () => this.step(1)),
  );
  card = element(
    "section.card.row-card.first-focus",
    { tabIndex: -1, ariaLabel: "The row to check" },
    this.#body,
    this.#controls,
    this.#said,
  );
  list = element("ol.row-list");

  constructor(job, signal) {
    [this.#job, this.#signal] = [job, signal];
    outbox.addEventListener("saved", ({ detail }) => this.#hearSaved(detail), { signal });
    outbox.addEventListener(
      "change",
      () => this.#queue?.current?.refused && !this.#isTyping && this.#draw(),
      { signal },
    );
    document.addEventListener("keydown", (event) => this.#hearKey(event), { signal });
  }

  async open(view) {
    const queue = new Queue(this.#job, view, this.#known, this.#signal);
    await queue.fill();
    this.#queue = queue;
    this.#draw();
  }

  /** For when the job has answered more rows. The current row is left alone, as the user may be typing. */
  refresh() {
    this.#afterLoading(this.#queue.refresh());
  }

  async show(index) {
    this.#goTo(this.#known.get(index) ?? (await this.#queue.find(index)));
  }

  /** Takes the row's answers as they stand, with any that were typed, and goes on. */
  async accept() {
    const row = this.#queue.current;
    if (!row) return;
    const typed = [...row.typed].filter(([, text]) => text.trim());
    if (row.state === "failed" && !typed.length) return;
    if (row.checked && !typed.length) return this.step(1);
    const saving = this.#check({ ...row.answers, ...Object.fromEntries(typed) }, typed);
    if (typed.length) await saving; // only the server knows whether it can read what was typed
    if (this.#queue.current === row && !row.refused) this.step(1);
  }

  /** It is saved at once. With several answers or labels, the row stays, as more may be wrong. */
  choose(answer, value) {
    const row = this.#queue.current;
    const { answers } = this.#job;
    this.#active = answers.indexOf(answer);
    row.typed.delete(answer.name);
    this.#check({ ...row.answers, [answer.name]: withChoice(row, answer, value) });
    if (answers.length === 1 && answer.type !== "labels") this.step(1);
  }

  undo() {
    const last = this.#history.pop();
    if (!last) return;
    last.row.typed.clear();
    last.row.check(last.before);
    this.#said.textContent = `Undid the last change to row ${number(last.row.index + 1)}.`;
    this.#goTo(last.row);
  }

  step(by) {
    const queue = this.#queue;
    queue.place = Math.max(0, Math.min(queue.rows.length, queue.place + by));
    this.#moved();
  }

  #goTo(row) {
    this.#queue.goTo(row);
    this.#moved();
  }

  #moved() {
    this.#draw();
    this.card.focus({ preventScroll: true });
    if (this.card.getBoundingClientRect().top < 0) this.card.scrollIntoView();
    this.#afterLoading(this.#queue.fill());
  }

  #check(answers, typed = []) {
    const row = this.#queue.current;
    this.#history.push({ row, before: row.checked });
    for (const [name] of typed) row.typed.delete(name);
    const saving = row.check(answers);
    const outcome = answers ? STATES[row.state].toLowerCase() : "unchecked";
    const values = this.#job.answers.map(({ name }) => answerText(row.answers[name]).slice(0, 60));
    this.#said.textContent = `Row ${number(row.index + 1)} is ${outcome}: ${values.join(", ")}`;
    this.#draw();
    this.card.focus({ preventScroll: true });
    return saving;
  }

  #discard() {
    const row = this.#queue.current;
    outbox.drop(row.refused);
    row.typed.clear();
    outbox.dispatchEvent(new Event("change"));
    this.#moved();
  }

  async #afterLoading(loading) {
    this.#failure = await loading.then(
      () => null,
      (error) => error,
    );
    if (this.#signal.aborted) return;
    if (this.#shown && this.#shown === this.#queue.current) this.#drawList();
    else this.#draw();
  }

  #hearSaved({ entry, reply }) {
    const row = entry.job === this.#job.id && this.#known.get(entry.index);
    if (!row) return;
    const before = JSON.stringify({ ...row.data.answers, ...entry.answers });
    row.data = reply.row;
    const wasRespelt = entry.answers && JSON.stringify(row.answers) !== before; // as "10,00" becomes 10
    if (row === this.#shown && wasRespelt && !this.#isTyping) this.#draw();
    else if (this.#queue) this.#drawList();
  }

  get #isTyping() {
    return this.#body.contains(document.activeElement) && document.activeElement.matches("input, textarea");
  }

  #hearKey(event) {
    const { key, target } = event;
    if (key === "Escape" && this.#isTyping) return this.card.focus();
    if (!this.card.offsetParent || target.matches("input, textarea, select") || event.altKey) return;
    const hasModifier = event.ctrlKey || event.metaKey;
    const action = hasModifier
      ? key === "z" && (() => this.undo())
      : this.#actionFor(key.toLowerCase(), target);
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || key.startsWith("Arrow")) action(); // a key that is held must not accept rows unseen
  }

  #actionFor(key, target) {
    const [row, { answers }] = [this.#queue.current, this.#job];
    const turn = (by) => () => {
      this.#active = (this.#active + by + answers.length) % answers.length;
      this.#draw();
      this.card.focus({ preventScroll: true });
    };
    if (key === "u") return () => this.undo();
    if (key === "arrowleft" || key === "arrowright") return () => this.step(key === "arrowleft" ? -1 : 1);
    if (!row) return null;
    if (key === "a" || (key === "enter" && !target.matches("a, button, summary"))) return () => this.accept();
    if (key === "t") return () => this.#body.querySelector(".active .typing > *")?.focus();
    if (answers[1] && (key === "arrowup" || key === "arrowdown")) return turn(key === "arrowup" ? -1 : 1);
    const choice = choicesFor(row, answers[this.#active]).find((each) => each.key === key);
    return choice && (() => this.choose(answers[this.#active], choice.value));
  }

  #draw() {
    const [row, { answers }] = [this.#queue.current, this.#job];
    if (row && row !== this.#shown) {
      this.#active = Math.max(
        0,
        answers.findIndex(({ name }) => row.data.doubts.some(({ answer }) => answer === name)),
      );
    }
    this.#shown = row;
    const actions = {
      choose: this.choose.bind(this),
      accept: () => this.accept(),
      discard: () => this.#discard(),
    };
    const hadFocus = this.#body.contains(document.activeElement);
    fill(this.#body, row ? rowCard(row, answers[this.#active], actions) : this.#ending());
    if (hadFocus) this.card.focus({ preventScroll: true });
    if (row?.refused) this.#said.textContent = "";
    const [text, mark] = [this.#body.querySelector(".row-text"), this.#body.querySelector("mark.chosen")];
    if (mark) text.scrollTop = mark.offsetTop - text.clientHeight / 2;

    fill(this.#accept, keyed("Enter", row?.checked ? "Next" : "Accept"));
    this.#accept.disabled = !row || row.state === "failed";
    this.#undo.disabled = !this.#history.length;
    this.#uncheck.hidden = !row?.checked;
    this.#drawList();
  }

  #ending() {
    if (this.#failure) {
      return problem(
        "The next rows could not be fetched.",
        this.#failure,
        button("button", "Try again", () => this.#moved()),
      );
    }
    if (this.#queue.hasMore) return element("p.working", "Loading");
    return element(
      "p.ending-note",
      this.#queue.rows.length ? "That was the last row of this list." : "This list has no rows.",
    );
  }

  #drawList() {
    const { rows, place } = this.#queue;
    const start = Math.max(0, Math.min(place - 2, rows.length - LISTED));
    const item = (row) => {
      const label = [
        element("span.hint", `Row ${number(row.index + 1)}`),
        element(`span.badge.${row.state}`, STATES[row.state]),
        element("span.excerpt", row.data.text.slice(0, 120)),
      ];
      const choice = button("button", label, () => this.#goTo(row));
      return element(
        "li",
        Object.assign(choice, { ariaCurrent: row === this.#queue.current ? "true" : null }),
      );
    };
    const hadFocus = this.list.contains(document.activeElement);
    fill(this.list, rows.slice(start, start + LISTED).map(item));
    if (hadFocus) this.card.focus({ preventScroll: true });
  }
}

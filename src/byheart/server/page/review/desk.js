// Where rows are checked: the current row, and all that the user can do with it.

import { button, element, fill } from "../dom.js";
import { problem } from "../problems.js";
import { answerText } from "../tasks/describe.js";
import { keyed, rowCard } from "./card.js";
import { choicesFor, withChoice, withTyped } from "./choices.js";
import { listenToKeys } from "./keys.js";
import { listItems } from "./list.js";
import { outbox } from "./outbox.js";
import { Queue } from "./queue.js";

export class Desk {
  #job;
  #signal;
  #known = new Map();
  #queue;
  #active = 0; // the place of the answer that the number keys choose for
  #history = []; // for each check, its `row` and the right answers `before` it
  #shown = null; // the row that is drawn
  #shownAs = null; // its `look` at that time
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
    element("button", { onclick: () => this.step(-1) }, keyed("←", "Back")),
    element("button", { onclick: () => this.step(1) }, keyed("→", "Skip")),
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
    outbox.addEventListener("change", () => this.#redrawIfOutdated(), { signal });
    listenToKeys(this, job, signal);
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
    const hasTyped = [...row.typed.values()].some((text) => text.trim());
    if (row.state === "failed" && !hasTyped) return;
    if (row.checked && !hasTyped) return this.step(1);
    const answers = withTyped(row);
    row.typed.clear();
    const saving = this.#check(answers);
    const check = this.#history.at(-1);
    if (hasTyped) await saving; // only the server knows whether it can read what was typed
    // If the user has done something else meanwhile, their next key is not meant for the next row.
    const hasWaited = this.#queue.current === row && this.#history.at(-1) === check && !this.#isTyping;
    if (hasWaited && !row.refused) this.step(1);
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

  chooseByKey(key) {
    const [row, answer] = [this.#queue.current, this.#job.answers[this.#active]];
    const choice = row && choicesFor(row, answer).find((each) => each.key === key);
    if (choice) this.choose(answer, choice.value);
  }

  turnToAnswer(by) {
    const { length } = this.#job.answers;
    this.#active = (this.#active + by + length) % length;
    this.#draw();
    this.card.focus({ preventScroll: true });
    this.#body.querySelector(".active")?.scrollIntoView({ block: "nearest" });
  }

  startTyping() {
    this.#body.querySelector(".active .typing > *")?.focus();
  }

  undo() {
    const last = this.#history.pop();
    if (!last) return;
    last.row.typed.clear();
    last.row.check(last.before);
    this.#said.textContent = `${last.row.name} is as it was before.`;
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
    const { top, bottom } = this.card.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) this.card.scrollIntoView();
    this.#afterLoading(this.#queue.fill());
  }

  #check(answers) {
    const row = this.#queue.current;
    this.#history.push({ row, before: row.checked });
    const saving = row.check(answers);
    const values = this.#job.answers.map((answer) =>
      answerText(row.answers[answer.name], answer).slice(0, 60),
    );
    this.#said.textContent = `${row.name} is ${answers ? row.state : "unchecked"}: ${values.join(", ")}`;
    this.#draw();
    this.card.focus({ preventScroll: true });
    return saving;
  }

  #discard() {
    const row = this.#queue.current;
    row.typed.clear();
    outbox.drop(row.refused);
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
    row.data = reply.row;
    if (this.#queue) this.#drawList();
  }

  /** The server may have refused a check, or read "10,00" as 10, or another tab may have checked the row. */
  #redrawIfOutdated() {
    if (this.#shown && look(this.#shown) !== this.#shownAs && !this.#isTyping) this.#draw();
  }

  get #isTyping() {
    return this.#body.contains(document.activeElement) && document.activeElement.matches("input, textarea");
  }

  #draw() {
    const [row, { answers }] = [this.#queue.current, this.#job];
    if (row && row !== this.#shown) {
      this.#active = Math.max(
        0,
        answers.findIndex(({ name }) => row.data.doubts.some(({ answer }) => answer === name)),
      );
    }
    [this.#shown, this.#shownAs] = [row, row && look(row)];
    const actions = {
      choose: this.choose.bind(this),
      accept: () => this.accept(),
      discard: () => this.#discard(),
    };
    const hadFocus = this.#body.contains(document.activeElement);
    fill(this.#body, row ? rowCard(row, answers[this.#active], actions) : this.#ending());
    if (hadFocus) this.card.focus({ preventScroll: true });
    if (row?.refused) {
      this.#said.textContent = "";
      this.#body.querySelector(".problem").scrollIntoView({ block: "nearest" });
    }
    const [text, mark] = [this.#body.querySelector(".row-text"), this.#body.querySelector("mark.chosen")];
    // The first row is drawn before the screen is shown, when nothing has a size.
    if (mark) requestAnimationFrame(() => (text.scrollTop = mark.offsetTop - text.clientHeight / 2));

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
    const buttons = () => [...this.list.querySelectorAll("button")];
    const focused = buttons().indexOf(document.activeElement);
    fill(
      this.list,
      listItems(this.#queue, (row) => this.#goTo(row)),
    );
    // The focus stays in the list, since on the card the user's Enter would accept a row.
    if (focused >= 0) (buttons()[focused] ?? buttons().at(-1))?.focus({ preventScroll: true });
  }
}

const look = ({ state, answers, refused }) => JSON.stringify([state, answers, refused]);

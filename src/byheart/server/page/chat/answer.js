// One answer in the chat: its text as it arrives, the passages that it rests on, and what it cost.

import { element, fill } from "../dom.js";
import { count, duration, number } from "../words.js";

export class Answer {
  #reasoning = new Text();
  #thinking = element("details", element("summary", "Reasoning"), this.#reasoning);
  #content = new Text();
  #sources = element("div.sources");
  #note = element("div.note", element("p.working", "Working"));
  #start = performance.now();
  #seconds = null;
  #wasCut = false;
  #isFound = true;
  usage = null;
  node = element("div.message.assistant", element("div.content", this.#content), this.#sources, this.#note);

  get text() {
    return this.#content.data;
  }

  add({ choices: [choice], usage, found, citations }) {
    if (choice?.delta.reasoning_content) {
      if (!this.#thinking.parentNode) this.node.prepend(this.#thinking);
      this.#reasoning.appendData(choice.delta.reasoning_content);
    }
    this.#content.appendData(choice?.delta.content ?? "");
    this.#wasCut ||= choice?.finish_reason === "length";
    if (citations?.length)
      fill(this.#sources, element("h2", "Passages that the model read"), citations.map(passage));
    if (found === false) this.#isFound = false;
    this.usage = usage ?? this.usage;
  }

  /** Says what it cost. It may be called again, once `secondsSaved` is better known. */
  finish(secondsSaved) {
    this.#seconds ??= (performance.now() - this.#start) / 1000;
    this.node.classList.toggle("not-found", !this.#isFound);
    if (!this.#isFound) return this.end("No passage seems to answer this. Other words may find one.");
    const { completion_tokens: written, prompt_tokens: read, prompt_tokens_details: reused } = this.usage;
    this.end(
      `Wrote ${count(written, "token")} (pieces of words) in ${duration(this.#seconds)}. `,
      this.#wasCut && "A limit cut the answer short. ",
      secondsSaved > 0 && element("span.saving", `Reuse saved about ${duration(secondsSaved)}. `),
      reused.memo_tokens
        ? "The whole answer was remembered."
        : `Of the ${number(read)} tokens to read, ${number(reused.cached_tokens)} were remembered.`,
    );
  }

  end(...note) {
    fill(this.#note, ...note);
  }
}

function passage({ name, unit, first, last, text }, rank) {
  const place = first === last ? `${unit} ${first}` : `${unit}s ${first} to ${last}`;
  return element(
    "details",
    { open: rank === 0 },
    element("summary", `${name}, ${place}`),
    element("blockquote", text),
  );
}

// The conversation. It lives in this tab, and each turn sends all of it.

import { languageModels, streamChat } from "../api.js";
import { connection } from "../connection.js";
import { button, element, fill } from "../dom.js";
import { filePicker } from "../picking.js";
import { problem } from "../problems.js";
import { Answer } from "./answer.js";
import { Documents } from "./documents.js";

let turns = []; // each has a `question`, an `answer` and their `nodes`
let running = null; // the AbortController of the answer under way

const screen = element("section.chat");
const model = element("select", { ariaLabel: "Model" });
const log = element("div.messages", { role: "log", tabIndex: 0, ariaLabel: "Conversation" });
const notice = element("div.activity");
const prompt = element("textarea.first-focus", { rows: 1, ariaLabel: "Message", placeholder: "Message" });
const documents = new Documents(() => prompt.focus());
const stop = Object.assign(
  button("button", "Stop", () => running?.abort()),
  { hidden: true },
);
const send = element("button.primary", "Send"); // Stop appears beside it, and never under the pointer
const composer = element(
  "form.composer.card",
  documents.node,
  prompt,
  element("div.actions", filePicker("button", "Add files", screen, attach), element("span.gap"), stop, send),
);
fill(
  screen,
  element("div.title", element("h1", "Chat"), model, button("button", "Clear", clear)),
  log,
  element(
    "div.welcome",
    element("p", "Ask anything, or add files and ask about them."),
    element(
      "p.hint",
      "Then ask a second question, and see how much time is saved by not reading anything twice.",
    ),
  ),
  notice,
  composer,
);

export async function chatScreen(signal) {
  const listModels = async () => {
    const [names, chosen] = [await languageModels(signal), model.value];
    fill(
      model,
      names.map((name) => new Option(name, name, false, name === chosen)),
    );
  };
  // They may differ after a restart. If this fails, the header already says why.
  connection.addEventListener("back", () => listModels().catch(() => {}), { signal });
  if (!turns.length) await listModels();
  requestAnimationFrame(() => (log.scrollTop = log.scrollHeight));
  return screen;
}

composer.onsubmit = (event) => {
  event.preventDefault();
  prompt.focus();
  if (!running && prompt.value.trim()) ask(prompt.value);
};
prompt.onkeydown = (event) => {
  if (event.key === "Escape") running?.abort();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
};

function attach(files) {
  documents.add(files);
  prompt.focus();
}

async function ask(question) {
  const answer = new Answer();
  const turn = { question, answer, nodes: [element("div.message.user", question), answer.node] };
  const history = messagesOf([...turns, turn]);
  turns.push(turn);
  log.append(...turn.nodes);
  log.scrollTop = log.scrollHeight;
  prompt.value = "";
  fill(notice);
  const { signal } = setRunning(new AbortController());
  try {
    const request = { model: model.value, messages: history };
    const stopping = new Promise((resolve) => (signal.onabort = resolve));
    const files = await Promise.race([documents.forRequest(), stopping]); // Stop does not wait for an upload
    signal.throwIfAborted();
    // A small model invents facts when it samples at random, and repeats an earlier "Not found".
    if (files.length)
      Object.assign(request, { documents: files, temperature: 0, messages: history.slice(-1) });
    await streamChat(request, signal, (chunk) => keepingTheEndInView(() => answer.add(chunk)));
    showCost(answer, request.model);
  } catch (error) {
    keepingTheEndInView(() => (signal.aborted ? showStopped(answer) : showFailure(turn, error)));
  }
  setRunning(null);
}

/** A question with no answer is joined to the next, as some templates demand that roles alternate. */
function messagesOf(turns) {
  const messages = [];
  for (const { question, answer } of turns) {
    if (messages.at(-1)?.role === "user") messages.at(-1).content += `\n\n${question}`;
    else messages.push({ role: "user", content: question });
    if (answer.text) messages.push({ role: "assistant", content: answer.text });
  }
  return messages;
}

function showCost(answer, model) {
  const show = () =>
    keepingTheEndInView(() => answer.finish(connection.metrics?.secondsSavedBy(model, answer.usage)));
  show();
  // The model's speed may have been measured for the first time by this very answer.
  connection.addEventListener("figures", () => connection.metrics && show(), { once: true });
}

function showStopped(answer) {
  answer.end(
    answer.text ? "Stopped." : "Stopped before it answered. The question stays in the conversation.",
  );
}

function showFailure(turn, error) {
  if (turn.answer.text) return turn.answer.end(problem("The answer broke off.", error));
  // It goes back into the box, since a question that is refused would be refused with every later one.
  turns = turns.filter((other) => other !== turn);
  for (const node of turn.nodes) node.remove();
  prompt.value = [turn.question, prompt.value].filter(Boolean).join("\n\n");
  fill(notice, problem("The question could not be answered.", error));
}

function clear() {
  const cleared = turns;
  const undo = () => {
    turns = [...cleared, ...turns];
    log.prepend(...cleared.flatMap(({ nodes }) => nodes));
    log.scrollTop = log.scrollHeight;
    notice.replaceChildren();
    prompt.focus();
  };
  prompt.focus();
  if (!cleared.length) return;
  running?.abort();
  turns = [];
  fill(log);
  fill(
    notice,
    element("div.notice.line", element("p", "The conversation was cleared."), button("button", "Undo", undo)),
  );
}

function setRunning(controller) {
  if (document.activeElement === stop) prompt.focus();
  stop.hidden = !controller;
  send.ariaDisabled = log.ariaBusy = String(Boolean(controller)); // screen readers wait for the whole answer
  return (running = controller);
}

/** Follows the text as it grows, unless the reader has scrolled up. */
function keepingTheEndInView(change) {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

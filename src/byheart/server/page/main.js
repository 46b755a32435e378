// Shows the screen that the address names, so a reload, a bookmark and the Back button all work.
//
// A screen is a function of an AbortSignal and the address's parts. It returns the screen's element,
// and the signal fires when the user leaves.

import { chatScreen } from "./chat/screen.js";
import { connection, watchConnection } from "./connection.js";
import { button, element, fill, link } from "./dom.js";
import { problem } from "./problems.js";
import { outbox } from "./review/outbox.js";
import { reviewScreen } from "./review/screen.js";
import { serverScreen } from "./server/screen.js";
import { homeScreen } from "./tasks/home.js";
import { changeScreen, newTaskScreen, tryScreen } from "./tasks/setup.js";
import { taskScreen } from "./tasks/task.js";

const SCREENS = [
  [/^#\/chat$/, chatScreen],
  [/^#\/server$/, serverScreen],
  [/^#\/new\/([^/]+)$/, newTaskScreen],
  [/^#\/tasks\/([^/]+)$/, taskScreen],
  [/^#\/tasks\/([^/]+)\/try\/([^/]+)$/, tryScreen],
  [/^#\/tasks\/([^/]+)\/change\/([^/]+)$/, changeScreen],
  [/^#\/review\/([^/]+)$/, reviewScreen],
  [/^/, homeScreen],
];

const main = document.querySelector("main");
let visit = null; // the AbortController of the screen that is shown
let isLoaded = false;

async function showScreen() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const [pattern, screen] = SCREENS.find(([pattern]) => pattern.test(location.hash));
  const tabs = [...document.querySelectorAll("nav a")];
  const current = tabs.find((tab) => tab.hash === location.hash) ?? tabs[0];
  for (const tab of tabs) tab.ariaCurrent = tab === current ? "page" : null;

  isLoaded = false;
  fill(main, element("p.working.late", "Loading"));
  try {
    const node = await screen(signal, ...location.hash.match(pattern).slice(1).map(decodeURIComponent));
    if (signal.aborted) return;
    fill(main, node);
    isLoaded = true;
  } catch (error) {
    if (signal.aborted) return;
    const actions = [button("button", "Try again", showScreen), link("a.button", "#/tasks", "All tasks")];
    fill(main, problem("This screen could not be shown.", error, ...actions));
  }
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · byheart`;
  scrollTo(0, 0);
  focusScreen();
}

function focusScreen() {
  (main.querySelector(".first-focus") ?? main).focus({ preventScroll: true });
}

connection.addEventListener("back", () => {
  if (!isLoaded) showScreen();
  else if (!main.contains(document.activeElement)) focusScreen(); // the form for the key had it
});
addEventListener("hashchange", showScreen);
// A browser would leave the page to show a file that is dropped beside its target.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

showScreen();
watchConnection();
outbox.start();

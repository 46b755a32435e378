// Asks the server every second how it is, says so in the header, and asks for a key if it wants one.

import { call, forgetKey, hasKey, setKey } from "./api.js";
import { byId, fill, setText } from "./dom.js";
import { Metrics } from "./metrics.js";
import { problem } from "./problems.js";
import { duration } from "./words.js";

const POLL_MILLISECONDS = 1000;
const PATIENCE_SECONDS = 5; // both routes answer at once, however busy the engines are

/** `metrics` is null while the server is not well. Each poll sends "figures", and "back" follows an outage. */
export const connection = Object.assign(new EventTarget(), { metrics: null });

export async function watchConnection() {
  byId("forget-key").onclick = () => {
    forgetKey();
    location.replace(location.pathname); // so nothing of this tenant stays on the screen
  };
  let [hasFailed, wasLetIn] = [false, false];
  for (;;) {
    try {
      if (!document.hidden) {
        show("Ready", await readMetrics());
        if (hasFailed) connection.dispatchEvent(new Event("back"));
        [hasFailed, wasLetIn] = [false, true];
      }
    } catch (error) {
      const isLasting = hasFailed; // one slow reply is no reason for a banner
      hasFailed = true;
      if (error.status === 401) {
        show(hasKey() ? "That key was refused" : "A key is needed");
        setKey(await askForKey());
        if (wasLetIn) return location.reload(); // the new key may be another tenant's
        continue;
      }
      const isSilent = [0, 502, 504].includes(error.status);
      show(isSilent ? "Not answering" : "Not ready", null, isLasting ? error : null);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

async function readMetrics() {
  const options = { seconds: PATIENCE_SECONDS, read: (reply) => reply.text() };
  const text = await call("GET", "metrics", options); // first, as only this route says that a key is needed
  showKeyForm(false);
  await call("GET", "health", options);
  return new Metrics(text);
}

function show(status, metrics = null, error = null) {
  connection.metrics = metrics;
  setText(byId("status"), status);
  byId("status").className = metrics ? "good" : "bad";
  setText(
    byId("saved"),
    metrics?.secondsSaved ? `Reuse has saved about ${duration(metrics.secondsSaved)}` : "",
  );
  const trouble = error && problem("The page is waiting for the server.", error);
  if (byId("trouble").textContent !== (trouble?.textContent ?? "")) fill(byId("trouble"), trouble);
  connection.dispatchEvent(new Event("figures"));
}

function showKeyForm(isShown) {
  byId("key-form").hidden = !isShown;
  document.querySelector("main").hidden = isShown;
  byId("forget-key").hidden = isShown || !hasKey();
}

function askForKey() {
  showKeyForm(true);
  byId("key").focus();
  return new Promise((resolve) => {
    byId("key-form").onsubmit = (event) => {
      event.preventDefault();
      resolve(byId("key").value.trim());
      event.target.reset();
    };
  });
}

// Calls to the server. The key is kept for this tab alone.

const KEY = "byheart-api-key";
const READING_SECONDS = 60;

/** Why a call failed. `status` is 0 if no reply came, and `message` is then ours and not the server's. */
export class ApiError extends Error {
  constructor(status, message, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** As a template's tag, it keeps each value within its own part of an address. */
export const path = (texts, ...values) => String.raw(texts, ...values.map(encodeURIComponent));

/** An integer that a JavaScript number would round, such as a long id, is shown and sent back as it came. */
export const parseJson = (text) =>
  JSON.parse(text, (key, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value,
  );

const readJson = async (reply) => parseJson(await reply.text());

/** The response's body, as `read` takes it. `body` is JSON or a form. Without `seconds`, it waits for ever. */
export async function call(method, address, { body, signal, seconds, read = readJson } = {}) {
  const headers = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const deadline = seconds && AbortSignal.timeout(1000 * seconds);
  const ending = AbortSignal.any([signal, deadline].filter(Boolean));
  try {
    const reply = await fetch(address, { method, headers, body, signal: ending });
    if (reply.ok) return await read(reply);
    const error = (await reply.json().catch(() => null))?.error; // a proxy's error is no JSON
    throw new ApiError(reply.status, error?.message ?? `HTTP status ${reply.status}`, error?.code);
  } catch (error) {
    if (error instanceof ApiError || signal?.aborted) throw error;
    throw new ApiError(
      0,
      deadline?.aborted ? `no reply came within ${seconds} seconds` : "the connection failed",
    );
  }
}

export const get = (address, signal) => call("GET", address, { signal, seconds: READING_SECONDS });

export async function languageModels(signal) {
  const { data } = await get("v1/models", signal);
  return data.filter(({ kind }) => kind === "language").map(({ id }) => id);
}

/** The id of the stored file. It expires in a day, since a tab that is closed cannot delete it. */
export async function upload(file, signal) {
  const body = new FormData();
  body.set("purpose", "user_data");
  body.set("expires_after[anchor]", "created_at");
  body.set("expires_after[seconds]", 24 * 3600);
  body.set("file", file);
  return (await call("POST", "v1/files", { body, signal })).id;
}

/** Frees the space of something that would expire anyway, so a failure does not matter. */
export const discard = (address) => call("DELETE", address).catch(() => {});

/** Hands each chunk of a streamed chat completion to `hear`. */
export function streamChat(request, signal, hear) {
  const read = async (reply) => {
    for await (const line of lines(reply.body)) {
      if (!line.startsWith("data: ")) continue; // a keep-alive, or the end of an event
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new ApiError(500, chunk.error.message, chunk.error.code);
      hear(chunk);
    }
    throw new ApiError(0, "the connection closed before the answer ended");
  };
  const body = { ...request, stream: true, stream_options: { include_usage: true } };
  return call("POST", "v1/chat/completions", { body, signal, read });
}

async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const parts = (unfinished + read.value).split("\n");
    unfinished = parts.pop();
    yield* parts;
  }
}

// Reads the controls, asks the server, and hands each model's answer to its result.
import { readChat } from "./chat.js";
import { Result, number } from "./result.js";

const DETAILS = ["tokens", "offsets", "special_tokens_mask", "kinds"];
const TYPING_MS = 60;
const RETRY_MS = 1000;
const PATIENCE_MS = 2000;

const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const results = [new Result(), new Result()];
let latest, timer, patience;
let hasTyped = false;

// A failure that passes by itself.
class Unavailable extends Error {}

async function ask(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const key = $("key").value.trim();
  // A header holds bytes, and the server compares UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (response?.ok && reply) return reply;
  if (response?.status === 401) {
    const isNew = $("unlock").hidden;
    $("unlock").hidden = false;
    // The rest of a sentence must not land in the key's box.
    if (isNew && !hasTyped) $("key").focus();
    throw new Error(key ? "The server refused that key." : "");
  }
  if (response?.status === 429) throw new Unavailable("The server is busy. Trying again…");
  // A 5xx that is not tokmap's own is from a proxy in front of it.
  if (!response || response.ok || response.status === 503 || (response.status >= 500 && !reply?.error)) {
    throw new Unavailable("The server is not answering. Trying again…");
  }
  throw new Error(reply?.error?.message ?? `The server answered with status ${response.status}.`);
}

const members = (request) => JSON.stringify(request).slice(1, -1);

// For each mode, the route, the members of its request but for the model, and what shows the reply.
const MODES = {
  text() {
    const text = $("text").value;
    $("characters").textContent = number([...text].length);
    const request = { text, add_special_tokens: $("special").checked, return: DETAILS };
    return ["encode", members(request), (result, reply) => result.showTokens(text, reply)];
  },
  chat() {
    $("ignored").textContent = "";
    const chat = readChat($("messages").value, $("tools").value);
    $("tools").disabled = Boolean(chat.ignored);
    if (chat.ignored?.length) $("ignored").textContent = `Not used here: ${chat.ignored.join(", ")}`;
    const request = [...chat.members, members({ return: [...DETAILS, "prompt"] })].join();
    return ["encode", request, (result, reply) => result.showTokens(reply.prompt, reply)];
  },
  ids() {
    const words = $("ids").value.split(/[\s,;[\]()]+/).filter(Boolean);
    const wrong = words.find((word) => !/^\d{1,10}$/.test(word));
    if (wrong) throw new Error(`“${wrong.slice(0, 40)}” is not an id. Give whole numbers, between commas or spaces.`);
    const request = { ids: words.map(Number), skip_special_tokens: $("skip").checked };
    return ["decode", members(request), (result, reply) => result.showText(reply.text, words.length)];
  },
};

// A reload or a restart may have changed the models. What is chosen stays so while it is served.
function offer(names) {
  if (JSON.stringify(names) === JSON.stringify([...$("model").options].map(({ value }) => value))) return;
  for (const [select, first] of [[$("model"), []], [$("other"), [new Option("None", "")]]]) {
    const chosen = select.value;
    select.replaceChildren(...first, ...names.map((name) => new Option(name, name, false, name === chosen)));
  }
  $("other").parentElement.hidden = names.length < 2;
}

function layOut(mode) {
  const isComparing = main.classList.toggle("comparing", Boolean($("other").value));
  for (const input of main.querySelectorAll(".input")) input.hidden = input.dataset.mode !== mode;
  results[1].element.hidden = !isComparing;
  return [$("model").value, $("other").value].filter(Boolean);
}

async function update(mode, signal) {
  offer((await ask("models", undefined, signal)).models.map(({ name }) => name));
  $("unlock").hidden = true;
  const models = layOut(mode);
  const [path, request, show] = MODES[mode]();
  const outcomes = await Promise.allSettled(models.map((model) => ask(path, `{${members({ model })},${request}}`, signal)));
  signal.throwIfAborted();
  outcomes.forEach(({ value, reason }, index) => {
    if (reason instanceof Unavailable) throw reason;
    results[index].reset(models[index], mode === "ids", reason?.message);
    if (value) show(results[index], value);
  });
  if (models.length > 1) results[1].compareWith(results[0]);
}

function say(message) {
  // A screen reader would read it again at each retry.
  if ($("error").textContent !== message) $("error").textContent = message;
}

function refresh(delay = TYPING_MS) {
  clearTimeout(timer);
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const mode = $("modes").querySelector(":checked").value;
  layOut(mode);
  timer = setTimeout(async () => {
    let message = "";
    try {
      await update(mode, signal);
    } catch (error) {
      if (signal.aborted) return;
      layOut(mode).forEach((model, index) => results[index].reset(model, mode === "ids"));
      message = error.message;
      if (error instanceof Unavailable) refresh(RETRY_MS);
    }
    clearTimeout(patience);
    say(message);
    main.ariaBusy = false;
  }, delay);
}

function changed() {
  // Typing on does not put the notice off.
  if (main.ariaBusy !== "true" || patience === undefined) {
    patience = setTimeout(say, PATIENCE_MS, "The server has not answered yet…");
  }
  main.ariaBusy = true;
  for (const result of results) result.outdate();
  refresh();
}

for (const result of results) result.reset("", false);
main.append(...results.map(({ element }) => element));
main.addEventListener("input", () => (hasTyped = true));
// The sample tool belongs to the sample messages.
$("messages").addEventListener("input", () => {
  if ($("tools").value === $("tools").defaultValue) $("tools").value = "";
});
for (const area of [main, $("modes")]) area.addEventListener("input", changed);
for (const id of ["model", "other"]) $(id).addEventListener("change", changed);
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  changed();
});
// On the way back from another page, the browser fills the controls again without any event of theirs.
addEventListener("pageshow", () => setTimeout(changed));

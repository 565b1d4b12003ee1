// One model's answer: its pieces and ids, which the pointer and the keyboard both reach.
import { piecesOf } from "./pieces.js";

const MOST_SHOWN = 10000;
const COLOURS = 5;
const HINT = "Point at a piece, or use the arrow keys, to see its tokens.";
const STEPS = {
  ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 50, PageUp: -50, End: Infinity, Home: -Infinity,
};

export const number = (value) => value.toLocaleString("en");

function span(className, ...content) {
  const element = Object.assign(document.createElement("span"), { className });
  element.append(...content);
  return element;
}

function withBreaks(text) {
  return text.split(/(\n)/).filter(Boolean).map((part) => (part === "\n" ? span("break", part) : part));
}

function viewsOf(piece, text, index) {
  const { tokens, added, control } = piece;
  const unknown = tokens.some(({ kind }) => kind === "unknown");
  const marks = Object.entries({ added, control, unknown }).filter(([, is]) => is).map(([mark]) => mark);
  const style = `piece ${marks.join(" ") || `c${index % COLOURS}`}`;
  const view = span(style, ...withBreaks(added ? tokens[0].spelling : text.slice(piece.start, piece.end)));
  const badge = [tokens.length > 1 && tokens.length, unknown && "unknown"].filter(Boolean).join(", ");
  if (badge) view.dataset.badge = badge;
  return [view, span(style, tokens.map(({ id }) => id).join(" "))];
}

function describe({ id, spelling, kind }) {
  // Isolated, so that a right-to-left spelling stays beside its own id.
  const quoted = Object.assign(document.createElement("bdi"), { textContent: JSON.stringify(spelling) });
  return [`${id} `, quoted, kind === "plain" ? "" : ` (${kind})`];
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // That API is missing on plain HTTP from another host, which is how a cluster's services are often opened.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const done = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!done) throw new Error();
}

export class Result {
  element = document.getElementById("result").content.firstElementChild.cloneNode(true);
  count;
  #pieces = [];
  #indexOf = new WeakMap();
  #pointed;
  #copyable;

  constructor() {
    this.element.addEventListener("pointerover", ({ target }) => {
      const index = this.#indexOf.get(target.closest(".piece"));
      if (index !== undefined) this.#point(index);
    });
    for (const box of [this.#part("pieces"), this.#part("ids")]) {
      box.addEventListener("focus", () => this.#point(this.#pointed ?? 0));
      box.addEventListener("keydown", (event) => this.#move(event));
    }
    this.#part("copy").addEventListener("click", async () => {
      const outcome = await copy(this.#copyable()).then(() => "Copied", () => "The browser refused to copy");
      this.#part("copied").textContent = outcome;
    });
  }

  // Empties it, and says why if there is a reason.
  reset(model, isDecoded, error = "") {
    for (const name of ["pieces", "ids", "count", "ratio", "note", "copied", "detail"]) this.#part(name).replaceChildren();
    this.element.querySelector("h2").textContent = model;
    this.element.classList.toggle("decoded", isDecoded);
    this.#part("error").textContent = error;
    Object.assign(this.#part("copy"), { textContent: isDecoded ? "Copy text" : "Copy ids", disabled: true });
    this.#pieces = [];
    this.count = this.#pointed = undefined;
  }

  // What it shows is no longer the answer to what was typed.
  outdate() {
    this.#part("copy").disabled = true;
    this.#part("copied").replaceChildren();
  }

  showTokens(text, reply) {
    const texts = new DocumentFragment(), ids = new DocumentFragment();
    let reached = 0;
    this.#pieces = piecesOf(text, reply, MOST_SHOWN);
    this.#pieces.forEach((piece, index) => {
      piece.views = viewsOf(piece, text, index);
      for (const view of piece.views) this.#indexOf.set(view, index);
      texts.append(text.slice(reached, piece.start), piece.views[0]);
      ids.append(piece.views[1], " ");
      reached = piece.end;
    });
    if (reply.count <= MOST_SHOWN) texts.append(text.slice(reached));
    else this.#part("note").textContent = `The first ${number(MOST_SHOWN)} tokens are shown. The button copies all.`;
    this.#part("pieces").append(texts);
    this.#part("ids").append(ids);
    this.#part("detail").textContent = HINT;
    this.#finish(reply.count, () => JSON.stringify(reply.ids));
  }

  showText(text, count) {
    this.#part("pieces").textContent = text;
    this.#finish(count, () => text);
  }

  compareWith(other) {
    if (!this.count || !other.count || this.count === other.count) return;
    const percent = number(+Math.abs((this.count / other.count - 1) * 100).toPrecision(3));
    this.#part("ratio").textContent = `${percent}% ${this.count > other.count ? "more" : "fewer"}`;
  }

  #part(name) {
    return this.element.querySelector(`.${name}`);
  }

  #finish(count, copyable) {
    this.count = count;
    this.#copyable = copyable;
    this.#part("count").textContent = number(count);
    this.#part("copy").disabled = false;
  }

  #point(index) {
    const piece = this.#pieces[index];
    if (!piece) return;
    for (const view of this.#pieces[this.#pointed]?.views ?? []) view.classList.remove("pointed");
    for (const view of piece.views) view.classList.add("pointed");
    this.#pointed = index;
    this.#part("detail").replaceChildren(...piece.tokens.flatMap((token) => ["  ·  ", ...describe(token)]).slice(1));
  }

  #move(event) {
    const step = STEPS[event.key];
    if (!step || !this.#pieces.length || event.altKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    this.#point(Math.min(Math.max((this.#pointed ?? -1) + step, 0), this.#pieces.length - 1));
    const [inText, inIds] = this.#pieces[this.#pointed].views;
    // The focused one last, in case the window cannot show both.
    for (const view of event.target.contains(inText) ? [inIds, inText] : [inText, inIds]) {
      view.scrollIntoView({ block: "nearest" });
    }
  }
}

// Puts a page, some text or an image on the screen.

/** @import { Entry } from "../core/replies.js" */
import { h } from "../core/dom.js";
import { errorText } from "../parts/widgets.js";

/** In hundredths of the screen's shorter side. */
const LARGEST_TEXT = 14;
const SMALLEST_TEXT = 2;

export class Stage {
  /** For the display's own entry. @type {{showing?: string, problem?: string}} */
  report = {};
  /** Names what is on the screen, so that a page is not loaded again for no reason. @type {unknown} */
  #current;
  #root;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    addEventListener("resize", () => this.#fit());
  }

  /** @param {Entry} entry @param {() => Promise<string | undefined>} fetchBody As base64. */
  async show(entry, fetchBody) {
    const name = `${entry.id} ${entry.version}`;
    if (name === this.#current) return;
    const body = entry.content_type || "body_size" in entry ? await fetchBody() : undefined;
    try {
      this.#put(name, body === undefined ? content(entry) : await image(entry, body), { showing: entry.id });
    } catch (error) {
      const problem = errorText(error);
      this.#put(name, notice("This cannot be shown", problem), { showing: entry.id, problem });
    }
  }

  /** @param {string} title @param {string} text */
  rest(title, text) {
    this.#put(title, notice(title, text));
  }

  /** @param {HTMLFormElement} form */
  prompt(form) {
    if (form === this.#current) return;
    this.#put(form, form);
    form.querySelector("input")?.focus();
  }

  /** @param {unknown} name @param {Element} element @param {Stage["report"]} report */
  #put(name, element, report = {}) {
    this.#current = name;
    this.report = report;
    this.#root.replaceChildren(element);
    this.#fit();
  }

  #fit() {
    const text = this.#root.querySelector("article");
    for (let size = LARGEST_TEXT; text && size >= SMALLEST_TEXT; size *= 0.9) {
      text.style.fontSize = `${size}vmin`;
      if (text.scrollHeight <= this.#root.clientHeight && text.scrollWidth <= text.clientWidth) return;
    }
    text?.classList.add("long");
  }
}

/** @param {string} title @param {string} text */
function notice(title, text) {
  return h("div", { class: "notice" }, h("h1", {}, title), h("p", {}, text));
}

/** @param {Entry} entry */
function content({ data }) {
  const [url, text] = ["url", "text"].map((name) => data.given(name)?.plain);
  if (url !== undefined) return frame(url);
  if (text === undefined) throw new Error("It has no url, no text and no body.");
  return h("article", { dir: "auto" }, text.replace(/\r\n?/g, "\n").trimEnd());
}

/** @param {string} address */
function frame(address) {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol)) throw new Error("Its url is not an http or https address.");
  // Most sites need their own storage. A page of this origin must not have ours, which holds the token.
  const storage = url.origin === location.origin ? "" : " allow-same-origin";
  const sandbox = `allow-scripts allow-forms${storage}`;
  return h("iframe", { sandbox, src: url.href, title: url.host, allow: "autoplay", referrerpolicy: "origin" });
}

/** A data URL has no origin, so an SVG's scripts never run as ours. @param {Entry} entry @param {string} body */
async function image({ data, content_type: type = "" }, body) {
  // Browsers tell every other format from its bytes.
  const src = `data:${/^image\/svg/i.test(type) ? "image/svg+xml" : "image/png"};base64,${body}`;
  const element = h("img", { src, alt: data.given("text")?.plain ?? "" });
  await new Promise((resolve, reject) => {
    element.onload = resolve;
    element.onerror = () => reject(new Error("Its body is not an image that this browser knows."));
  });
  return element;
}

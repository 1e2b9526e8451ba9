// A display's token. It is kept apart from the dashboard's, and outlasts a restart of the browser.

import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { form } from "../parts/forms.js";

export class Token {
  #name;

  /** @param {string} space @param {string} device */
  constructor(space, device) {
    this.#name = `tupled.display ${new URL(".", location.href).pathname} ${space} ${device}`;
    const field = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
    const submit = () => {
      localStorage.setItem(this.#name, field.value.trim());
      field.value = "";
    };
    /** Asks a person for it. */
    this.form = form({}, submit, h("label", {}, `Token for the display ${device}`, field), h("button", {}, "Start"));
    this.#takeFromAddress();
    addEventListener("hashchange", () => this.#takeFromAddress());
  }

  get value() {
    return localStorage.getItem(this.#name);
  }

  /** A server without tokens refuses every one. */
  async dropIfNeedless() {
    if (this.value && (await request("whoami", { token: null }).catch(() => null))) localStorage.removeItem(this.#name);
  }

  /** A fragment is never sent to a server. It is removed so that the room cannot read it. */
  #takeFromAddress() {
    const given = /^#token=([!-~]+)$/.exec(location.hash)?.[1];
    if (!given) return;
    localStorage.setItem(this.#name, given);
    history.replaceState(null, "", location.pathname + location.search);
  }
}

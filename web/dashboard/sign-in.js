import { hasCode, request, storeToken } from "./core/api.js";
import { h, show } from "./core/dom.js";
import { check, field, form, input } from "./parts/forms.js";
import { problem } from "./parts/widgets.js";

const REFUSED = "The server does not know that token.";

/** Resolves once a good token is stored. @param {Element} root @param {string} [note] @returns {Promise<void>} */
export function signIn(root, note = undefined) {
  return new Promise((resolve) => {
    const token = input("", { type: "password", required: true, autocomplete: "current-password" });
    const keep = h("input", { type: "checkbox" });
    const fault = h("div", {}, note && problem(note));
    const submit = async () => {
      const typed = token.value.trim();
      try {
        if (!/^[!-~]+$/.test(typed)) throw new Error(REFUSED);
        await request("whoami", { token: typed });
        storeToken(typed, keep.checked);
        resolve();
      } catch (error) {
        show(fault, problem(hasCode(error, "NOAUTH") ? REFUSED : error));
      }
    };
    const hint = ["An admin makes one with ", h("code", {}, "tupled token add"), "."];
    const panel = form(
      { class: "card sign-in" },
      submit,
      h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
      h("h1", {}, "Sign in to tupled"),
      field("Token", token, hint),
      check("Stay signed in on this browser", keep),
      fault,
      h("button", { class: "primary" }, "Sign in"),
    );
    document.title = "Sign in · tupled";
    root.replaceChildren(panel);
    token.focus();
  });
}

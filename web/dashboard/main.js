/** @import { Caller } from "./core/replies.js" */
import { connection, hasCode, request, storedToken, storeToken } from "./core/api.js";
import { applyTheme } from "./parts/theme.js";
import { empty, errorText } from "./parts/widgets.js";
import { startShell } from "./shell.js";
import { signIn } from "./sign-in.js";

const RETRY_AFTER = 2000;

/** Shows the dashboard until its token is refused or given up. @param {Element} root */
async function visit(root) {
  const caller = /** @type {Caller} */ (await request("whoami"));
  const visiting = new AbortController();
  try {
    await new Promise((leave, fail) => {
      connection.addEventListener("refused", leave, { signal: visiting.signal });
      startShell(root, caller, visiting.signal, () => leave(storeToken(null))).catch(fail);
    });
  } finally {
    visiting.abort();
  }
}

applyTheme();
const root = document.getElementById("app") ?? document.body;
for (;;) {
  try {
    await visit(root);
  } catch (error) {
    if (hasCode(error, "NOAUTH")) {
      const note = storedToken() ? "Your token is no longer accepted." : undefined;
      // A server without tokens refuses every one, and then there is nothing to sign in to.
      if (note && (await request("whoami", { token: null }).catch(() => null))) storeToken(null);
      else await signIn(root, note);
    } else {
      root.replaceChildren(empty("Cannot start", `${errorText(error)} Trying again…`));
      await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
    }
  }
}

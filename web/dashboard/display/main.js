// The display page: shows what is routed to its device, for as long as it is left open.

import { hasCode, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { errorText } from "../parts/widgets.js";
import { Programme } from "./programme.js";
import { Stage } from "./stage.js";
import { Token } from "./token.js";

/** @import { Ask } from "./programme.js" */

const RETRY_AFTER = 1000;
const ANNOUNCE_EVERY = 9000;
/** Longer than any wait of ours. A server that loses power closes no connection. */
const PATIENCE = 25_000;

const params = new URLSearchParams(location.search);
const device = params.get("device") ?? "";
const space = params.get("space") || "main";
const identity = { app: "display", device, group: params.getAll("group") };
const token = new Token(space, device);
const stage = new Stage(document.querySelector("main") ?? document.body);

/** @type {Ask} */
const ask = (op, values) => {
  const signal = AbortSignal.timeout(PATIENCE);
  const options = { body: { ...values, as: identity }, token: token.value, signal, isUrgent: true };
  return /** @type {ReturnType<typeof ask<typeof op>>} */ (
    request(`spaces/${encodeURIComponent(space)}/${op}`, options)
  );
};

/** @param {string} text */
function setStatus(text) {
  const status = document.getElementById("status");
  if (status && status.textContent !== text) status.textContent = text;
}

let announced = { text: "", at: 0 };

async function announce() {
  const group = identity.group.length > 0 ? identity.group : undefined;
  const data = { device, group, width: innerWidth, height: innerHeight, ...stage.report };
  const text = JSON.stringify(data);
  if (text === announced.text && performance.now() - announced.at < ANNOUNCE_EVERY) return;
  try {
    await ask("write", { type: "display.screen", key: device, data, ttl: "30s" });
  } catch (error) {
    // A full space, or a token that may only read, is no reason to go dark.
    if (!["LIMIT", "NOPERM", "INVALID"].some((code) => hasCode(error, code))) throw error;
  }
  announced = { text, at: performance.now() };
}

async function carryOn() {
  const programme = new Programme(ask, identity);
  for (let isPatient = false; ; ) {
    try {
      const entry = await programme.next(isPatient);
      if (entry) await stage.show(entry, async () => (await ask("show", { id: entry.id })).body);
      else stage.rest(device, "Nothing to show yet");
      await announce();
      setStatus("");
      isPatient = true;
    } catch (error) {
      isPatient = false;
      announced.text = "";
      await recover(error);
    }
  }
}

/** Keeps trying in every case, since nobody may be there to reload the page. @param {unknown} error */
async function recover(error) {
  if (hasCode(error, "NOAUTH") || hasCode(error, "NOPERM")) {
    await token.dropIfNeedless();
    stage.prompt(token.form);
    setStatus(token.value || hasCode(error, "NOPERM") ? errorText(error) : "");
  } else {
    setStatus(hasCode(error, "INVALID") || hasCode(error, "LIMIT") ? errorText(error) : "Reconnecting…");
  }
  await new Promise((resolve) => setTimeout(resolve, RETRY_AFTER));
}

/** Browsers allow it only over HTTPS and on localhost, and end it whenever the page is hidden. */
function keepAwake() {
  if (!document.hidden) navigator.wakeLock?.request("screen").catch(() => {});
}

function nameForm() {
  const kept = [...params].filter(([name]) => name !== "device");
  return h(
    "form",
    {},
    h("label", {}, "Name this display", h("input", { name: "device", required: true, placeholder: "front" })),
    kept.map(([name, value]) => h("input", { type: "hidden", name, value })),
    h("button", {}, "Start"),
  );
}

if (device) {
  document.title = `${device} · tupled`;
  document.addEventListener("visibilitychange", keepAwake);
  keepAwake();
  carryOn();
} else {
  stage.prompt(nameForm());
}

// The frame around every view: navigation, the choice of space, and the state of the connection.

/** @import { Caller, SpaceSize } from "./core/replies.js" */
/** @import { Context } from "./views/registry.js" */
import { coversSpace, homeSpace, permissions } from "./core/access.js";
import { hasCode, request, storedToken } from "./core/api.js";
import { h, show } from "./core/dom.js";
import { brief } from "./core/format.js";
import { liveness } from "./core/liveness.js";
import { Monitor } from "./core/monitor.js";
import { isAimedAt, watchPointer } from "./core/pointer.js";
import { poll } from "./core/poll.js";
import { keepPulse } from "./core/pulse.js";
import { currentRoute, go, link } from "./core/route.js";
import { openWriter } from "./parts/entry-editor.js";
import { TYPE_NAMES } from "./parts/forms.js";
import { listenForKeys, openShortcuts } from "./parts/keyboard.js";
import { themeButton } from "./parts/theme.js";
import { button, empty, icon, problem, toast } from "./parts/widgets.js";
import { offeredViews, rightFor, VIEWS } from "./views/registry.js";

/** @param {Element} root @param {Caller} caller @param {AbortSignal} signal @param {() => void} signOut */
export async function startShell(root, caller, signal, signOut) {
  const fetchSpaces = async () => /** @type {{spaces: SpaceSize[]}} */ (await request("spaces", { signal })).spaces;
  let spaces = await fetchSpaces().catch(() => []);
  signal.throwIfAborted();
  const picker = h("select", { "aria-label": "Space" });
  const nav = h("nav", { "aria-label": "Views" });
  const main = h("main", { tabindex: -1 });
  const typeNames = h("datalist", { id: TYPE_NAMES });
  const brand = h("a", { class: "brand", href: "#/" }, h("img", { src: "icon.svg", alt: "" }), h("span", {}, "tupled"));
  const footer = h(
    "footer",
    {},
    themeButton(),
    button("Keyboard", () => openShortcuts(offered()), { "aria-keyshortcuts": "?", class: "minor" }),
    storedToken() && button(`Sign out ${caller.name ?? ""}`, signOut),
  );
  const page = h("div", { class: "page" }, offlineBanner(signal), main);
  root.replaceChildren(h("div", { class: "shell" }, h("aside", {}, brand, picker, nav, footer), page, typeNames));

  /** @type {{space: string, monitor: Monitor, end: AbortController} | undefined} */
  let watched;
  let viewing = new AbortController();
  const offered = () => offeredViews(permissions(caller, currentRoute().space));

  function drawPicker() {
    const names = [...new Set([watched?.space ?? "main", ...spaces.map(({ name }) => name)])].sort();
    show(
      picker,
      names.map((name) => h("option", { "data-key": name }, name)),
    );
    if (document.activeElement !== picker || picker.value === "") picker.value = watched?.space ?? "";
  }

  function navigate() {
    const { space, view: name, params } = currentRoute();
    if (!space || !coversSpace(caller, space)) {
      const home = homeSpace(caller, spaces);
      if (space) toast(`This token may not use the space ${space}, so this is ${home}.`);
      if (space !== home) return location.replace(link(home, "overview"));
    }
    if (watched?.space !== space) {
      watched?.end.abort();
      const end = new AbortController();
      watched = { space, end, monitor: new Monitor(space, AbortSignal.any([signal, end.signal])) };
    }
    viewing.abort();
    viewing = new AbortController();
    closeDialogs();
    const context = makeContext(space, params, watched.monitor, caller, AbortSignal.any([signal, viewing.signal]));
    context.monitor.watch(context.signal, () => {
      show(nav, navigation(context, name));
      const types = context.monitor.latest?.types.slice(0, 500) ?? [];
      show(
        typeNames,
        types.map(({ type }) => h("option", { value: type })),
      );
    });
    nav.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
    drawPicker();
    picker.value = space;
    showView(main, name, context);
  }

  picker.onchange = () => {
    const view = VIEWS.find(({ name }) => name === currentRoute().view);
    go(link(picker.value, view?.under ?? view?.name ?? "overview"));
  };
  const refreshSpaces = async () => {
    spaces = await fetchSpaces();
    drawPicker();
  };
  poll(signal, 5000, refreshSpaces, () => {});
  listenForKeys(offered, (view) => go(link(currentRoute().space, view)), signal);
  watchPointer(signal);
  addEventListener("hashchange", navigate, { signal });
  signal.addEventListener("abort", closeDialogs);
  navigate();
  keepPulse(() => watched?.space ?? homeSpace(caller, spaces), signal);
}

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @param {AbortSignal} signal */
function offlineBanner(signal) {
  const banner = h("p", { class: "offline", role: "alert" });
  liveness.watch(signal, () => {
    banner.hidden = liveness.isLive;
    show(banner, !liveness.isLive && `${liveness.trouble} What you see may be out of date. Trying again…`);
  });
  return banner;
}

/**
 * @param {string} space @param {URLSearchParams} params @param {Monitor} monitor @param {Caller} caller
 * @param {AbortSignal} signal @returns {Context}
 */
function makeContext(space, params, monitor, caller, signal) {
  const refreshers = [monitor.refresh];
  return {
    space,
    params,
    monitor,
    signal,
    caller,
    publicUrl: caller.public_url,
    may: permissions(caller, space),
    mayIn: (other) => permissions(caller, other),
    changed: () => {
      for (const refresh of refreshers) refresh();
    },
    keepFresh: (area, rest, work) => {
      /** @param {unknown} error */
      const onError = (error) => {
        // The banner reports an outage, and what was last seen is of more use than a second notice.
        if (!hasCode(error, "UNREACHABLE") && (liveness.isLive || !hasCode(error, "TRYAGAIN"))) {
          show(area, problem(error));
        }
      };
      refreshers.push(
        poll(signal, rest, async (asked) => (asked || !isAimedAt(area) ? work(asked) : undefined), onError),
      );
    },
  };
}

/** @param {Context} context @param {string} current */
function navigation({ space, may, monitor: { latest } }, current) {
  const marked = VIEWS.find(({ name }) => name === current)?.under ?? current;
  const listed = offeredViews(may).filter(({ under }) => !under);
  return listed.map((view, at) => {
    const count = latest && view.count?.(latest);
    const target = { href: link(space, view.name), "aria-current": view.name === marked && "page" };
    return [
      view.group !== listed[at - 1]?.group && h("h2", {}, view.group),
      h("a", target, icon(view.icon ?? ""), view.title, count ? h("small", {}, brief(count)) : null),
    ];
  });
}

/** @param {HTMLElement} main @param {string} name @param {Context} context */
function showView(main, name, context) {
  const view = VIEWS.find((known) => known.name === name);
  const title = view?.heading?.(context) ?? view?.title ?? "No such page";
  const focused = main.contains(document.activeElement) && document.activeElement?.getAttribute("name");
  const write = button("Write entry", () => openWriter(context), { class: "primary", "aria-keyshortcuts": "w" });
  const head = h(
    "header",
    {},
    h("div", {}, h("h1", {}, title), h("p", {}, view?.about)),
    context.may("write") && write,
  );
  document.title = `${title} · ${context.space} · tupled`;
  const content = !view
    ? empty("This link leads nowhere", "Choose a view from the menu.")
    : offeredViews(context.may).includes(view)
      ? view.render(context)
      : empty("This token may not see this", `Sign in with one that has the ${rightFor(view)} permission here.`);
  main.replaceChildren(h("div", { class: "stack" }, head, content));
  // A search shows the view afresh, and the caret should stay where it was.
  const control = focused && main.querySelector(`input[name="${CSS.escape(focused)}"]`);
  (control instanceof HTMLInputElement ? control : main).focus({ preventScroll: true });
  if (control instanceof HTMLInputElement) control.setSelectionRange(control.value.length, control.value.length);
  scrollTo(0, 0);
}

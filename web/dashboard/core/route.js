// All that a view shows is named in the URL's fragment, `#/SPACE/VIEW?params`, so that any page can be shared.

/** @typedef {Record<string, string | null | undefined>} Params Empty ones are left out. */

export function currentRoute() {
  const [, space = "", view = "", query = ""] = /^#\/([\w-]*)\/?([\w-]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { space, view: view || "overview", params: new URLSearchParams(query) };
}

/** @param {string} space @param {string} view @param {Params} params */
export function link(space, view, params = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) if (value) query.set(name, value);
  return `#/${space}/${view}${query.size > 0 ? `?${query}` : ""}`;
}

/** Going to the present page shows it afresh. @param {string} target */
export function go(target) {
  if (location.hash === target) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = target;
}

/** Records a change of view state without showing the view afresh. @param {Params} changes */
export function remember(changes) {
  const { space, view, params } = currentRoute();
  history.replaceState(null, "", link(space, view, { ...Object.fromEntries(params), ...changes }));
}

import { button } from "./widgets.js";

const STORED = "tupled.theme";
const THEMES = ["auto", "light", "dark"];

export function applyTheme() {
  const theme = THEMES.find((known) => known === localStorage.getItem(STORED)) ?? "auto";
  document.documentElement.dataset.theme = theme;
  return theme;
}

export function themeButton() {
  const toggle = button(
    `Theme: ${applyTheme()}`,
    () => {
      localStorage.setItem(STORED, THEMES[THEMES.indexOf(applyTheme()) + 1] ?? "auto");
      toggle.textContent = `Theme: ${applyTheme()}`;
    },
    { "data-repeats": true },
  );
  return toggle;
}

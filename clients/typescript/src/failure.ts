// The text that a failed attempt leaves as its entry's `error`.

const LONGEST_MESSAGE = 1000;
const LONGEST_ERROR = 4000;
const MOST_CAUSES = 5;

/** Gives text that the server always accepts. `hide` runs before anything is cut, so no half of a secret is left. */
export function errorText(error: unknown, hide: (text: string) => string): string {
  const parts: string[] = [];
  try {
    for (let cause = error; parts.length === 0 || (cause !== undefined && parts.length <= MOST_CAUSES); ) {
      const message = String(cause);
      const { stack, cause: next } = Object(cause);
      // V8 starts a stack with the message, and other engines do not.
      const frames = typeof stack === "string" ? stack.replace(message, "").replace(/^\n?(?=.)/, "\n") : "";
      parts.push(hide(message).slice(0, frames ? LONGEST_MESSAGE : undefined) + hide(frames));
      cause = next;
    }
  } catch {
    parts.push("an error that has no text");
  }
  return parts
    .join("\nCaused by: ")
    .slice(0, LONGEST_ERROR)
    .replace(/\p{Surrogate}/gu, "\ufffd");
}

import { InvalidError } from "./errors.js";

/** Text with a unit (`"250ms"`, `"1h30m"`, `"forever"`), or a number of milliseconds. */
export type Duration = string | number;

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

/** Infinity stands for forever. */
export function milliseconds(duration: unknown, name: string): number {
  if (typeof duration === "number" && duration >= 0) return duration;
  if (duration === "0") return 0;
  if (duration === "forever") return Infinity;
  if (typeof duration === "string" && duration !== "" && duration.replace(PART, "") === "") {
    const parts = [...duration.matchAll(PART)];
    return parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? 0), 0);
  }
  throw new InvalidError(
    `${name} is not a duration; write one like "250ms", "30s", "1h30m" or "forever", or a number of milliseconds`,
  );
}

/** The spelling that the server reads. Text is passed on, for the server to judge. */
export function durationText(duration: unknown, name: string): string {
  if (typeof duration === "string") return duration;
  const length = Math.ceil(milliseconds(duration, name));
  return length > Number.MAX_SAFE_INTEGER ? "forever" : `${length}ms`;
}

import { InvalidError } from "./errors.js";

/** Text with a unit (`"250ms"`, `"1h30m"`), `"forever"`, or 0. */
export type Duration = string | 0;

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;

/** Infinity stands for forever. */
export function milliseconds(duration: unknown, name: string): number {
  if (duration === 0 || duration === "0") return 0;
  if (duration === "forever") return Infinity;
  if (typeof duration === "string" && duration !== "" && duration.replace(PART, "") === "") {
    const parts = [...duration.matchAll(PART)];
    return parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? 0), 0);
  }
  if (typeof duration === "number" && duration > 0 && duration < Infinity)
    throw new InvalidError(`${name} is ${duration}, with no unit; write "${duration}s" or "${duration}ms"`);
  throw new InvalidError(`${name} is not a duration; write one like "250ms", "30s", "1h30m" or "forever"`);
}

export function fromMilliseconds(length: number): string {
  return length > Number.MAX_SAFE_INTEGER ? "forever" : `${Math.max(0, Math.ceil(length))}ms`;
}

/** The spelling that the server reads. Text is passed on, for the server to judge. */
export function durationText(duration: unknown, name: string): string {
  return typeof duration === "string" ? duration : fromMilliseconds(milliseconds(duration, name));
}

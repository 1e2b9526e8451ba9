// In a job's data, {"$input":N} stands for the result of its need N, and {"$inputs":[START,COUNT]} for several.

import type { Input } from "./entry.js";
import { InvalidError } from "./errors.js";

export function isMarker(value: object): boolean {
  return ("$input" in value || "$inputs" in value) && Object.keys(value).length === 1;
}

const GONE =
  "the job was edited after it had returned other jobs, and its own inputs are gone; " +
  "put values in place of $input and $inputs";

/**
 * Gives a copy of the data with results in place of its markers. A need that failed gives its whole input.
 * `inputs` is null if the jobs that it returned have taken the place of its own needs.
 */
export function withInputs(data: unknown, inputs: Input[] | null): unknown {
  function result(position: unknown): unknown {
    if (!inputs) throw new InvalidError(GONE);
    const input = typeof position === "number" ? inputs[position] : undefined;
    if (!input) throw new InvalidError(`the data names input ${String(position)}, and the job has ${inputs.length}`);
    if (input.too_large) {
      throw new InvalidError(`the results of the job's needs are too large together; raise the server's --max-request`);
    }
    if (input.withheld) {
      throw new InvalidError(
        `the worker's token may not read the result of ${input.id}; give it \`read\` on that job's type`,
      );
    }
    return input.state === "done" ? (input.result ?? null) : input;
  }

  function results(range: unknown): unknown[] {
    if (!inputs) throw new InvalidError(GONE);
    const [start, count] = Array.isArray(range) ? range : [];
    if (!Number.isInteger(start) || !Number.isInteger(count) || count < 0 || count > inputs.length) {
      throw new InvalidError(`$inputs must be [START, COUNT], within the job's ${inputs.length} inputs`);
    }
    return Array.from({ length: count }, (_, offset) => result(start + offset));
  }

  function fill(value: unknown): unknown {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map(fill);
    if (isMarker(value) && "$input" in value) return result(value.$input);
    if (isMarker(value) && "$inputs" in value) return results(value.$inputs);
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, fill(item)]));
  }

  return fill(data);
}

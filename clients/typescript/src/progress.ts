// A job's `progress` is the user's value, or once it has steps, {"$steps":{NAME:RESULT},"$value":VALUE}.
// While it waits for jobs that it has returned, that object also has "$returns":{"needs":IDS,"value":VALUE}.

import type { Data, Json } from "./entry.js";

export interface Progress {
  value: Json | undefined;
  steps: Map<string, Json>;
  returns?: Returned | undefined;
}

/** The value has markers, which count through the needs. */
export interface Returned {
  needs: unknown[];
  value: unknown;
}

function isEnvelope(progress: Json | undefined): progress is Data {
  return typeof progress === "object" && progress !== null && "$steps" in progress;
}

export function unpack(progress: Json | undefined): Progress {
  if (!isEnvelope(progress)) return { value: progress, steps: new Map() };
  const returns = progress.$returns as Returned | undefined;
  return { value: progress.$value, steps: new Map(Object.entries(progress.$steps ?? {})), returns };
}

export function pack({ value, steps, returns }: Progress): unknown {
  if (steps.size === 0 && !returns && !isEnvelope(value)) return value;
  return { $steps: Object.fromEntries(steps), $value: value, $returns: returns };
}

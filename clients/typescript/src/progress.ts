// A job's `progress` is the user's value, or once it has steps, {"$steps":{NAME:RESULT},"$value":VALUE}.

import type { Data, Json } from "./entry.js";

export interface Progress {
  value: Json | undefined;
  steps: Map<string, Json>;
}

function isEnvelope(progress: Json | undefined): progress is Data {
  return typeof progress === "object" && progress !== null && "$steps" in progress;
}

export function unpack(progress: Json | undefined): Progress {
  if (!isEnvelope(progress)) return { value: progress, steps: new Map() };
  return { value: progress.$value, steps: new Map(Object.entries(progress.$steps ?? {})) };
}

export function pack({ value, steps }: Progress): unknown {
  return steps.size > 0 || isEnvelope(value) ? { $steps: Object.fromEntries(steps), $value: value } : value;
}

// A job's `progress` is the user's value, or once it has steps, {"$steps":{NAME:RESULT},"$value":VALUE}.
// Once it has returned jobs, that object also has "$returns":{"needs","value","version","digest"}.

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
  /** The entry's, when the handler returned. */
  version: number;
  /** Of its data at that moment. */
  digest: number;
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

/** CRC-32, as in zlib. A page that is not a secure context has no digest built in. */
export function digestOf(text: string): number {
  const bytes = new TextEncoder().encode(text);
  return ~bytes.reduce((crc, byte) => (crc >>> 8) ^ (CRC_TABLE[(crc ^ byte) & 255] as number), -1) >>> 0;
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

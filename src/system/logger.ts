import { type DestinationStream, type Logger, pino } from "pino";
import type { Masker } from "../core/text/masker.ts";

/** Docker and containerd split a longer line. */
const MAX_LINE_BYTES = 16 * 1024;

type Masks = Pick<Masker, "maskStart">;

interface Limits {
  characters: number;
  /** Of a list or an object. */
  entries: number;
  depth: number;
}

/** A line gets the first of these with which it fits. With the last it always does. */
const LIMITS: Limits[] = [
  { characters: 4_096, entries: 100, depth: 6 },
  { characters: 1_024, entries: 20, depth: 4 },
  { characters: 256, entries: 20, depth: 2 },
  { characters: 64, entries: 12, depth: 1 },
];

export function createLogger(level: string, masker: Masks, destination?: DestinationStream): Logger {
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: {
        level: (label) => ({ level: label }),
        // So that a large value is never written out in the first place.
        log: (fields) => JSON.parse(toJson(fields, masker)),
      },
      serializers: { err: (plain) => plain },
      hooks: {
        // Only here are the message and a child logger's fields seen too.
        streamWrite(line) {
          const { level, time, msg, ...fields } = JSON.parse(line);
          return `${toJson({ level, time, msg, ...fields }, masker)}\n`;
        },
      },
    },
    destination,
  );
}

function toJson(fields: object, masker: Masks): string {
  let json = "";
  for (const limits of LIMITS) {
    json = JSON.stringify(shorten(fields, limits, masker));
    if (Buffer.byteLength(json) < MAX_LINE_BYTES) break;
  }
  return json;
}

/** Plain data within the limits, with its secrets masked. */
function shorten(given: unknown, limits: Limits, masker: Masks): unknown {
  const value = toPlain(given);
  if (typeof value === "string") return masker.maskStart(value, limits.characters);
  if (typeof value !== "object" || value === null) return value;
  if (limits.depth === 0) return "…";
  const inner = (part: unknown): unknown => shorten(part, { ...limits, depth: limits.depth - 1 }, masker);
  if (Array.isArray(value))
    return [...value.slice(0, limits.entries).map(inner), ...(value.length > limits.entries ? ["…"] : [])];
  const entries = Object.entries(value).slice(0, limits.entries);
  return Object.fromEntries(entries.map(([key, part]) => [inner(key), inner(withoutArguments(key, part))]));
}

function toPlain(value: unknown): unknown {
  if (value instanceof Error) return pino.stdSerializers.err(value);
  if (ArrayBuffer.isView(value)) return `${value.byteLength} bytes`;
  if (value instanceof Date || value instanceof URL) return value.toJSON();
  return typeof value === "bigint" ? String(value) : value;
}

/** ioredis puts the command that failed on its error, with all that it was to store. */
function withoutArguments(key: string, value: unknown): unknown {
  const isCommand = key === "command" && typeof value === "object" && value !== null && "name" in value;
  return isCommand ? { name: value.name } : value;
}

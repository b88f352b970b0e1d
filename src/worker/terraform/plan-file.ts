import { buffer } from "node:stream/consumers";
import { unpack } from "msgpackr";
import { PbfReader } from "pbf";
import semver from "semver";
import yauzl from "yauzl";
import { z } from "zod";
import type { Release } from "./tool.ts";

/** The file's format is Terraform's private one, so later versions are left to `show -json`. 1.8 added `applyable`. */
const KNOWN_VERSIONS = ">=1.8.0 <1.16.0";
const FORMAT = 3;
const MAX_ENTRY_BYTES = 64 * 1024 * 1024;

/** The field numbers of planfile.proto. A plan with any other, such as an action or a deferral, is not read. */
const PLAN = {
  read: { format: 1, variables: 2, resources: 3, outputs: 4, applyable: 25 },
  passed: [5, 13, 14, 15, 16, 17, 18, 19, 21, 22, 26, 28],
};
const RESOURCE = {
  read: { deposed: 7, provider: 8, change: 9, address: 13, previousAddress: 14 },
  passed: [10, 11, 12],
};
const OUTPUT = { read: { name: 1, change: 2, sensitive: 3 }, passed: [] };
const CHANGE = {
  read: { action: 1, values: 2, secretBefore: 3, secretAfter: 4, importing: 5, idBefore: 7, idAfter: 8 },
  passed: [],
};
const VARIABLE = { read: { name: 1, value: 2 }, passed: [] };
const VALUE = { read: { msgpack: 1 }, passed: [] };

const ACTIONS: Record<number, string[]> = {
  0: ["no-op"],
  1: ["create"],
  2: ["read"],
  3: ["update"],
  5: ["delete"],
  6: ["delete", "create"],
  7: ["create", "delete"],
  8: ["forget"],
};
const DATA_SOURCE = /^(module\.[^.[]+(\[(\d+|"([^"\\]|\\.)*")\])?\.)*data\./;
const WIRE_TYPES = { varint: 0, bytes: 2 };

type Field = number | Buffer;

export interface PlanReading {
  /** In the shape of `show -json`, with only the changes and the variables. A change's values are opaque. */
  json: string;
  /** Whether a value in the plan or in its state has this text. */
  holds(text: string): boolean;
}

/**
 * Reads a plan file without starting Terraform and its providers. Null for anything that it does not wholly
 * understand. `declared` names the root module's variables: the file has only those that were set.
 */
export async function readPlanFile(
  file: string,
  { distribution, version }: Release,
  declared: Iterable<string>,
): Promise<PlanReading | null> {
  if (distribution !== "terraform" || !semver.satisfies(version, KNOWN_VERSIONS)) return null;
  try {
    const entries = await unzip(file, ["tfplan", "tfstate"]);
    const json = JSON.stringify(planOf(entries.get("tfplan"), declared));
    return { json, holds: (text) => [...entries.values()].some((entry) => entry.includes(text)) };
  } catch {
    return null;
  }
}

async function unzip(file: string, names: string[]): Promise<Map<string, Buffer>> {
  const zip = await yauzl.openPromise(file, { autoClose: false });
  const entries = new Map<string, Buffer>();
  try {
    for await (const entry of zip.eachEntry()) {
      if (!names.includes(entry.fileName)) continue;
      if (entry.uncompressedSize > MAX_ENTRY_BYTES) throw new Error(`${entry.fileName} is too large`);
      entries.set(entry.fileName, await buffer(await zip.openReadStreamPromise(entry)));
    }
  } finally {
    zip.close();
  }
  return entries;
}

function planOf(message: Field | undefined, declared: Iterable<string>): object {
  const { format, variables, resources, outputs, applyable } = decode(message, PLAN);
  if (format[0] !== FORMAT) throw new Error("Unknown format");
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  const depth = (address: string): number => Number(address.startsWith("module."));
  return {
    format_version: "1.2",
    applyable: applyable[0] === 1,
    variables: Object.fromEntries([...[...declared].map((name) => [name, {}]), ...variables.map(variableOf)]),
    resource_changes: resources
      .map(resourceOf)
      // Terraform does not show that a data source leaves the state.
      .filter(({ address, change }) => !(DATA_SOURCE.test(address) && change.actions.join() === "delete"))
      .sort(
        (a, b) =>
          depth(a.address) - depth(b.address) ||
          byName(a.address, b.address) ||
          byName(a.deposed ?? "", b.deposed ?? ""),
      ),
    output_changes: Object.fromEntries(outputs.map(outputOf).sort(([a], [b]) => byName(a, b))),
  };
}

function resourceOf(message: Field) {
  const { address, previousAddress, deposed, provider, change } = decode(message, RESOURCE);
  return {
    address: bytes(address[0]).toString(),
    previous_address: previousAddress[0]?.toString(),
    deposed: deposed[0]?.toString(),
    provider: provider[0]?.toString(),
    change: changeOf(change[0]),
  };
}

function outputOf(message: Field): [name: string, change: object] {
  const { name, change, sensitive } = decode(message, OUTPUT);
  return [bytes(name[0]).toString(), { ...changeOf(change[0]), sensitive: sensitive[0] === 1 }];
}

function changeOf(message: Field | undefined): {
  actions: string[];
  importing?: string;
  content: string[][];
} {
  const { action, values, secretBefore, secretAfter, importing, idBefore, idAfter } = decode(message, CHANGE);
  const actions = ACTIONS[Number(action[0] ?? 0)];
  if (!actions) throw new Error("Unknown action");
  const opaque = (fields: Field[]): string[] => fields.map((field) => bytes(field).toString("base64"));
  // Terraform writes paths in no fixed order.
  const paths = [secretBefore, secretAfter].map((fields) => opaque(fields).sort());
  return {
    actions,
    importing: opaque(importing)[0],
    content: [...[values, idBefore, idAfter].map(opaque), ...paths],
  };
}

/** A value comes with its type, unless it is a null of no type. */
const variableSchema = z.tuple([z.unknown(), z.json()]).nullable();

function variableOf(message: Field): [name: string, variable: { value: unknown }] {
  const { name, value } = decode(message, VARIABLE);
  const typed = variableSchema.parse(unpack(bytes(decode(value[0], VALUE).msgpack[0])));
  return [bytes(name[0]).toString(), { value: typed?.[1] ?? null }];
}

/** Every value of each field that is read, by name. */
function decode<Name extends string>(
  message: Field | undefined,
  { read, passed }: { read: Record<Name, number>; passed: number[] },
): Record<Name, Field[]> {
  const named = Object.entries<number>(read).map(([name, number]) => ({
    name,
    number,
    values: [] as Field[],
  }));
  new PbfReader(bytes(message)).readFields((number, _result, reader) => {
    const field = named.find((field) => field.number === number);
    if (field && reader.type === WIRE_TYPES.varint) field.values.push(reader.readVarint());
    else if (field && reader.type === WIRE_TYPES.bytes) field.values.push(Buffer.from(reader.readBytes()));
    else if (!passed.includes(number)) throw new Error(`Unknown field ${number}`);
  }, null);
  return Object.fromEntries(named.map(({ name, values }) => [name, values])) as Record<Name, Field[]>;
}

function bytes(field: Field | undefined): Buffer {
  return z.instanceof(Buffer).parse(field);
}

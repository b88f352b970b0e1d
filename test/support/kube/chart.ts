import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { parse, parseAllDocuments } from "yaml";
import { toolsBin } from "../../../scripts/lib/tools.ts";

export const chartDir = fileURLToPath(new URL("../../../helm", import.meta.url));

/** One of the files in test/helm/values. */
export function valuesFile(name: "least" | "atlantis" | "pools") {
  return parse(readFileSync(new URL(`../../helm/values/${name}.yaml`, import.meta.url), "utf8"));
}

/** Without `kubeconfig`, Helm knows of no cluster. */
export async function helm(args: string[], values?: object, kubeconfig = "/dev/null") {
  const { stdout } = await execa(join(toolsBin, "helm"), values ? [...args, "--values", "-"] : args, {
    input: JSON.stringify(values ?? {}),
    env: { KUBECONFIG: kubeconfig, HOME: "/nonexistent" },
    extendEnv: false,
  });
  return stdout;
}

export function parseManifests(text: string) {
  const objects = parseAllDocuments(text).flatMap((document) => {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS() ?? [];
  });
  const find = (kind: string, name: string) =>
    objects.find((object) => object.kind === kind && object.metadata.name === name);
  const pods = Object.fromEntries(
    objects.flatMap((object) => {
      const pod = object.kind === "Pod" ? object : object.spec?.template;
      return pod ? [[object.metadata.name, pod]] : [];
    }),
  );
  const names = (kind: string) =>
    objects.filter((object) => object.kind === kind).map(({ metadata }) => metadata.name);
  return { objects, find, names, pods };
}

export type Manifests = ReturnType<typeof parseManifests>;

export async function render(values: object, release = "landfall") {
  return parseManifests(await helm(["template", release, chartDir], values));
}

/** A Secret or ConfigMap's entries as text, or undefined if there is none of that name. */
export function entriesOf({ find }: Manifests, kind: "Secret" | "ConfigMap", name: string) {
  const object = find(kind, name);
  if (!object) return undefined;
  const decode = (text) => (kind === "Secret" ? Buffer.from(text, "base64").toString() : text);
  const entries = Object.entries(object.data ?? {}).map(([key, text]) => [key, decode(text)]);
  return { ...Object.fromEntries(entries), ...object.stringData };
}

/** The variables that the kubelet gives a pod's first container. Like the kubelet, it refuses a reference to nothing. */
export function environmentOf(manifests: Manifests, pod): Record<string, string> {
  const { envFrom = [], env } = pod.spec.containers[0];
  const variables = {};
  for (const { secretRef, configMapRef } of envFrom) {
    const { name, optional } = secretRef ?? configMapRef;
    const entries = entriesOf(manifests, secretRef ? "Secret" : "ConfigMap", name);
    if (!entries && !optional) throw new Error(`envFrom names ${name}, which does not exist`);
    Object.assign(variables, entries);
  }
  for (const { name, value, valueFrom } of env) {
    const reference = valueFrom?.secretKeyRef;
    const text = reference ? entriesOf(manifests, "Secret", reference.name)?.[reference.key] : value;
    if (typeof text === "string") variables[name] = text;
    else if (!reference?.optional) throw new Error(`${name} has no text`);
  }
  return variables;
}

/** A volume's files by path. Like the kubelet, it refuses a Secret, ConfigMap or key that does not exist. */
export function filesOf(manifests: Manifests, { name, secret, configMap }): Record<string, string> {
  const entries = entriesOf(manifests, secret ? "Secret" : "ConfigMap", secret?.secretName ?? configMap.name);
  if (!entries) throw new Error(`The volume ${name} has no source`);
  const items = (secret ?? configMap).items ?? Object.keys(entries).map((key) => ({ key, path: key }));
  return Object.fromEntries(
    items.map(({ key, path }) => {
      if (!(key in entries)) throw new Error(`The volume ${name} has no key ${key}`);
      return [path, entries[key]];
    }),
  );
}

export function secret(name: string, stringData: Record<string, string>) {
  return { apiVersion: "v1", kind: "Secret", metadata: { name }, stringData };
}

/** The spec of the chart's PrometheusRule, which is also a rule file. */
export async function renderAlerts(prometheusRule = {}, values = {}) {
  const chart = await render({
    ...valuesFile("least"),
    servicemonitor: { enabled: true },
    prometheusRule: { enabled: true, ...prometheusRule },
    ...values,
  });
  return chart.find("PrometheusRule", "landfall").spec;
}

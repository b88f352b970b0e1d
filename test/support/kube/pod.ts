import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { execa } from "execa";
import { startProcess } from "../../../scripts/lib/process.ts";
import { groupBin } from "../../../scripts/lib/tools.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import type { Scratch } from "../scratch.ts";
import { environmentOf, filesOf, type Manifests } from "./chart.ts";
import type { Image } from "./image.ts";

const isRoot = process.getuid?.() === 0;

export interface Node {
  scratch: Scratch;
  image: Image;
  manifests: Manifests;
  /** The directory behind each claim that the chart does not make. */
  claims: Record<string, string>;
}

/** Runs a pod's first container as a kubelet would, in bubblewrap, on this machine's network. */
export function startPod(node: Node, pod) {
  const dirs = volumesOf(node, pod);
  const [program, args, env] = commandOf(node, pod, dirs);
  const sandbox = startProcess(program, args, { env });
  const stop = async () => {
    if (!sandbox.hasExited()) {
      // The container's first process is the sandbox's only child.
      const first = readFileSync(`/proc/${sandbox.pid}/task/${sandbox.pid}/children`, "utf8");
      if (first) process.kill(Number(first), "SIGTERM");
      await waitFor("the container to stop", sandbox.hasExited).catch(() => {});
    }
    return sandbox.stop("SIGKILL");
  };
  /** Gives the running pod the Secrets and ConfigMaps of other manifests. */
  const updateVolumes = (manifests: Manifests) => {
    for (const volume of pod.spec.volumes.filter(({ secret, configMap }) => secret ?? configMap)) {
      const files = filesOf(manifests, volume);
      const isSame = ([path, text]) => readFileSync(join(dirs[volume.name], path), "utf8") === text;
      if (!Object.entries(files).every(isSame)) writeVersion(dirs[volume.name], files);
    }
  };
  return node.scratch.own(Promise.resolve({ ...sandbox, stop, updateVolumes }));
}

/** The same, for a pod that ends by itself. */
export function runPod(node: Node, pod) {
  const [program, args, env] = commandOf(node, pod, volumesOf(node, pod));
  return execa(program, args, { env, extendEnv: false, reject: false, all: true });
}

function volumesOf(node: Node, { spec }): Record<string, string> {
  const { fsGroup } = spec.securityContext;
  return Object.fromEntries(spec.volumes.map((volume) => [volume.name, provide(node, volume, fsGroup)]));
}

function commandOf(
  node: Node,
  pod,
  dirs: Record<string, string>,
): [string, string[], Record<string, string>] {
  const { containers, securityContext } = pod.spec;
  const [container] = containers;
  const { runAsUser, runAsGroup, fsGroup } = { ...securityContext, ...container.securityContext };
  const mounts = container.volumeMounts
    .toSorted((a, b) => a.mountPath.length - b.mountPath.length)
    .flatMap(({ name, mountPath, subPath = "", readOnly }) => [
      ...parentsOf(mountPath),
      readOnly ? "--ro-bind" : "--bind",
      join(dirs[name], subPath),
      mountPath,
    ]);
  // Only root can own files as one user and run as another. Anyone else appears as the pod's user, and owns them too.
  const becomeUser = isRoot
    ? [
        "setpriv",
        `--reuid=${runAsUser}`,
        `--regid=${runAsGroup}`,
        `--groups=${fsGroup}`,
        "--bounding-set=-all",
        "--pdeathsig=keep",
      ]
    : ["--unshare-user", "--uid", String(runAsUser), "--gid", String(runAsGroup)];
  const args = [
    ...["--unshare-pid", "--as-pid-1", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"],
    ...node.image.mounts,
    ...mounts,
    ...node.image.lastMounts,
    ...(container.securityContext.readOnlyRootFilesystem ? ["--remount-ro", "/"] : []),
    ...["--chdir", node.image.workDir],
    ...becomeUser,
    ...(container.command ?? node.image.entrypoint),
    ...container.args,
  ];
  return [
    join(groupBin("cluster"), "bwrap"),
    args,
    { ...node.image.env, ...environmentOf(node.manifests, pod) },
  ];
}

/** bubblewrap would make them readable by root alone. */
function parentsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === "/" ? [] : [...parentsOf(parent), "--dir", parent];
}

function provide({ scratch, manifests, claims }: Node, volume, fsGroup: number) {
  const { name, emptyDir, persistentVolumeClaim: claim } = volume;
  if (claim && claims[claim.claimName]) return claims[claim.claimName];
  const dir = scratch.path(name);
  mkdirSync(dir);
  if (emptyDir) chmodSync(dir, 0o777);
  else if (claim) {
    if (!manifests.find("PersistentVolumeClaim", claim.claimName))
      throw new Error(`${claim.claimName} does not exist`);
    // A fresh disk, once the kubelet has given its root to fsGroup. It is kept for the pod's next start.
    mkdirSync(join(dir, "lost+found"), { mode: 0o700 });
    if (isRoot) chownSync(dir, 0, fsGroup);
    chmodSync(dir, 0o2775);
    claims[claim.claimName] = dir;
  } else writeVersion(dir, filesOf(manifests, volume));
  return dir;
}

/** The kubelet writes each version into a hidden folder, swaps the link to that, and removes the one before. */
function writeVersion(dir: string, files: Record<string, string>) {
  const data = join(dir, "..data");
  const old = existsSync(data) && realpathSync(data);
  const version = mkdtempSync(join(dir, "..2026_01_01_00_00_00."));
  chmodSync(version, 0o755);
  for (const [path, text] of Object.entries(files)) writeFileSync(join(version, path), text);
  symlinkSync(basename(version), `${data}_tmp`);
  renameSync(`${data}_tmp`, data);
  for (const path of Object.keys(files))
    if (!existsSync(join(dir, path))) symlinkSync(join("..data", path), join(dir, path));
  if (old) rmSync(old, { recursive: true });
}

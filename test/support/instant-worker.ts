import { createHash } from "node:crypto";
import { setMaxListeners } from "node:events";
import { projectId } from "../../src/core/projects/project.ts";
import { startRun } from "../../src/runs/start.ts";
import { poolRing } from "../../src/store/crypto/cipher.ts";
import { openPoolStore } from "../../src/store/pool-store.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { repeat } from "../../src/system/waiting.ts";
import { encryptionKey } from "./redis.ts";
import { addressOf, quiet } from "./store-harness.ts";

const CHANGES = { add: 1, change: 0, destroy: 0, import: 0, forget: 0, any: true };

/**
 * Speaks the workers' protocol with real servers, and runs nothing. So hundreds of projects take seconds.
 * `find` gives the projects of a discovery, and `print` the output of any other run.
 */
export async function startInstantWorker(url: string, { find, print }) {
  const store = await openPoolStore(addressOf(url), "default", poolRing([encryptionKey], "default"), quiet);
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const taken = new Map();

  async function carryOut(id: string) {
    const lease = await startRun(store, id, stopping.signal);
    if (!lease) return;
    const { run, rules } = lease.job;
    if (run.kind === "discover") return lease.finish(discovery(run, rules.workflows.default, find(run)));
    await lease.appendLog(print(run));
    await lease.saveOutput({ text: print(run), destroyed: [], replaced: [], notes: [] });
    if (run.kind === "plan")
      return lease.finish({ outcome: "planned", changes: CHANGES, fingerprint: "same" }, Buffer.from("plan"));
    await lease.claimPlan(run.planId);
    return lease.finish({ outcome: "applied" });
  }

  const stopLooking = repeat(10, async () => {
    for (const pending of await store.database.redis.zrange(keys.pending, 0, "-1")) {
      const id = /^(?:discover|runs)-default (.*)/.exec(pending)?.[1];
      if (id && !taken.has(id)) taken.set(id, carryOut(id));
    }
  });
  return {
    async stop() {
      await stopLooking();
      stopping.abort();
      await Promise.all(taken.values());
      store.close();
    },
  };
}

function discovery(run, workflow, found) {
  const hashOf = (text: string) => createHash("sha256").update(text).digest("hex");
  const selected = found.map((project) => ({
    workspace: "default",
    name: null,
    whenModified: [`${project.dir}/**`],
    workflow,
    reason: { kind: "directory", file: `${project.dir}/main.tf` },
    version: { inputs: hashOf(project.dir), config: hashOf("") },
    ...project,
  }));
  const ids = selected.map(projectId);
  const head = run.revision.head || run.merge.commit;
  return {
    outcome: "discovered",
    head,
    baseCommit: head,
    diff: Object.fromEntries(found.map(({ dir }) => [`${dir}/main.tf`, hashOf(dir)])),
    choice: { selected, changed: ids, required: ids, removed: [] },
    parallelism: { parallelPlan: true, parallelApply: true },
  };
}

const parts = "intake|coordinator|worker|reporter|web";

/** Forbids importing `to` from anywhere in src but the folders in `allowed`. */
function only(name, allowed, to) {
  return { name, severity: "error", from: { path: "^src/", pathNot: `^src/(${allowed})/` }, to };
}

module.exports = {
  forbidden: [
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
    { name: "resolvable", severity: "error", from: {}, to: { couldNotResolve: true } },
    {
      name: "core-imports-no-other-folder",
      severity: "error",
      from: { path: "^src/core/" },
      to: { path: "^src/", pathNot: "^src/core/" },
    },
    {
      name: "core-does-no-io",
      severity: "error",
      from: { path: "^src/core/" },
      to: { dependencyTypes: ["core"], pathNot: "^(node:)?path(/posix)?$" },
    },
    {
      name: "parts-do-not-import-each-other",
      severity: "error",
      from: { path: `^src/(${parts})/` },
      to: { path: `^src/(${parts})/`, pathNot: "^src/$1/" },
    },
    {
      name: "shared-folders-do-not-import-parts",
      severity: "error",
      from: { path: "^src/(config|forges|issuer|store|system)/" },
      to: { path: `^src/(${parts})/` },
    },
    only("only-servers-sign", "cli|doctor|issuer|web", { path: "^src/issuer/" }),
    only("only-cli-wires", "cli", { path: "^src/cli/" }),
    only("only-forges-names-a-forge", "forges", { path: "^src/forges/[^/]+/" }),
    only("only-store-knows-redis", "store", { path: "node_modules/(ioredis|bullmq)/" }),
    only("only-worker-git-uses-simple-git", "worker/git", { path: "node_modules/simple-git/" }),
    {
      name: "runs-start-processes-through-the-executor",
      severity: "error",
      from: { path: "^src/worker/", pathNot: "^src/worker/(executor/|apply/rescue[.]ts$)" },
      to: { path: "^src/system/supervisor[.]ts$" },
    },
    only("only-system-connects-or-spawns", "system", {
      path: "node_modules/(undici|execa|proxy-agent)/|^(node:)?(child_process|worker_threads|net|tls|https?|dgram)$",
      dependencyTypesNot: ["type-only"],
    }),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};

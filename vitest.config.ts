import { defineConfig } from "vitest/config";

const SLOW = "test/**/*.slow.test.ts";

// `npm run test:full` sets the mode, and runs only what `npm test` leaves out.
export default defineConfig(({ mode }) => {
  const isFull = mode === "full";
  // Stories start real programs. The limits only end a hang; no test measures speed.
  const limit = isFull ? 600_000 : 120_000;
  return {
    test: {
      include: [isFull ? SLOW : "test/**/*.test.ts"],
      exclude: isFull ? [] : [SLOW],
      testTimeout: limit,
      hookTimeout: limit,
      expect: { poll: { timeout: 60_000 } },
      maxWorkers: 3,
    },
  };
});

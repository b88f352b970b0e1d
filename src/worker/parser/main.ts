// The program of the parser's processes.
import { serve } from "../../system/process-pool/serve.ts";

await serve(async (track) => {
  process.title = "landfall parser";
  // Loading takes a while, so the watchdog's thread starts meanwhile.
  const { createTasks } = await import("./tasks.ts");
  return createTasks(track);
});

// Saves the data set that stored-data.test.ts opens. Once a format is released, its file must never change.
import { writeFileSync } from "node:fs";
import { openDesk } from "../../support/desk.ts";
import { startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { dump, FILE, fill } from "./contents.ts";

const scratch = new Scratch();
try {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  await fill(await scratch.own(openDesk(redis.url)));
  const commands = await redis.use(dump);
  writeFileSync(FILE, commands.map((command) => `${JSON.stringify(command)}\n`).join(""));
} finally {
  await scratch.stop();
}

// `npm run pictures`: makes the README's pictures from a real Gitea, Landfall and Terraform.
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { Lifetime } from "../demo/lifetime.ts";
import { setStage } from "../demo/stage.ts";
import { launchChromium } from "../lib/browser.ts";
import { playScene } from "./scene.ts";

const picture = (name: string): string =>
  fileURLToPath(new URL(`../../docs/pictures/${name}.png`, import.meta.url));

const lifetime = new Lifetime();
try {
  const login = { username: "admin", password: randomUUID() };
  const stage = await setStage(lifetime, [
    "--web-basic-auth",
    `--web-username=${login.username}`,
    `--web-password=${login.password}`,
  ]);
  const pullUrl = await playScene(stage);
  const browser = await launchChromium();
  lifetime.atEnd(() => browser.close());

  const dashboard = await browser.newPage({ httpCredentials: login, viewport: { width: 1100, height: 690 } });
  await dashboard.goto(`${stage.landfall.url}/runs`);
  await dashboard.screenshot({ path: picture("dashboard") });

  const gitea = await browser.newPage({ viewport: { width: 1200, height: 1400 } });
  await gitea.goto(`${stage.developer.url}/user/login`);
  await gitea.fill("#user_name", stage.developer.name);
  await gitea.fill("#password", stage.developer.password);
  await gitea.press("#password", "Enter");
  await gitea.waitForURL(({ pathname }) => !pathname.includes("login"));
  await gitea.goto(pullUrl);
  const comment = gitea.locator(".timeline-item.comment .content", { hasText: "old_pool" }).first();
  await comment.screenshot({ path: picture("plan-comment") });
} finally {
  await lifetime.end();
}

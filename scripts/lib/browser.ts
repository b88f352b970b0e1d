import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";

export const NO_BROWSER = "Chromium is not on PATH, and CHROMIUM_PATH is not set";

export function findChromium(): string | undefined {
  const { CHROMIUM_PATH, PATH = "" } = process.env;
  const candidates = PATH.split(delimiter).flatMap((dir) => [
    join(dir, "chromium"),
    join(dir, "chromium-browser"),
  ]);
  return CHROMIUM_PATH || candidates.find((path) => existsSync(path));
}

export function launchChromium(): Promise<Browser> {
  const executablePath = findChromium();
  if (!executablePath) throw new Error(`${NO_BROWSER}.`);
  // No name resolves, so the browser reaches nothing but loopback.
  const offline = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
  ];
  return chromium.launch({ executablePath, args: ["--disable-gpu", ...offline] });
}

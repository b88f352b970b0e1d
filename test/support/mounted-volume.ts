import { lstatSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

type Files = Record<string, string>;

/** A ConfigMap or a Secret, laid out and updated in the kubelet's steps. */
export function mountVolume(dir: string, first: Files) {
  let [count, files] = [0, first];
  const version = (number: number) => `..2026_01_01_00_00_00.${number}`;

  /** Writes the next version, and returns the function that puts it in use. */
  function stage(changes: Files) {
    files = { ...files, ...changes };
    const number = ++count;
    for (const [name, text] of Object.entries(files)) {
      const path = join(dir, version(number), name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
    }
    return () => {
      symlinkSync(version(number), join(dir, "..data_tmp"));
      renameSync(join(dir, "..data_tmp"), join(dir, "..data"));
      for (const [top] of Object.keys(files).map((name) => name.split("/")))
        if (!lstatSync(join(dir, top), { throwIfNoEntry: false }))
          symlinkSync(`..data/${top}`, join(dir, top));
      rmSync(join(dir, version(number - 1)), { recursive: true, force: true });
    };
  }

  stage({})();
  return {
    dir,
    path: (name: string) => join(dir, name),
    stage,
    update: (changes: Files) => stage(changes)(),
  };
}

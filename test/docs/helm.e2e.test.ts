import { expect, test } from "vitest";
import { parse } from "yaml";
import { render, valuesFile } from "../support/kube/chart.ts";
import { PAGES, readPage, yamlExamples } from "../support/manual.ts";

const examples = PAGES.flatMap((page) =>
  yamlExamples(readPage(page))
    .filter(({ file }) => file === "values.yaml")
    .map(({ text }, index) => [index + 1, page, text]),
);

test.each(examples)("the chart renders values.yaml number %i of %s", async (_number, _page, text) => {
  expect((await render(parse(text))).names("Service")).not.toEqual([]);
});

test.each([
  [{ replicaCont: 1 }, "replicaCont"],
  [{ replicaCount: 2 }, "external Redis"],
])("an example with %j would fail", async (mistake, error) => {
  await expect(render({ ...valuesFile("least"), ...mistake })).rejects.toThrow(error);
});

import { randomBytes } from "node:crypto";

export const botUser = "landfall-bot";
export const authorUser = "developer";
export const users = { author: authorUser, maintainer: "maintainer", reader: "reader" };
export const teamName = "operators";

export const newSecret = () => randomBytes(20).toString("hex");
export const newRepoName = () => `infra-${randomBytes(4).toString("hex")}`;
export const newBranchName = () => `feature/change-${randomBytes(4).toString("hex")}`;

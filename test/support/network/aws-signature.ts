import { createHash, createHmac } from "node:crypto";
import type { Request } from "express";

export const REGION = "eu-west-1";

const AUTHORIZATION = /^AWS4-HMAC-SHA256 Credential=(\w+)\/\S+, ?SignedHeaders=(\S+), ?Signature=(\w+)$/;

const sha256 = (data: string | Buffer) => createHash("sha256").update(data).digest("hex");
const hmac = (key: Buffer, text: string) => createHmac("sha256", key).update(text).digest();

/** Reads a request's Signature Version 4. The body must have been read as a buffer. */
export function readSignature(request: Request, service: "s3" | "sts") {
  const [, accessKeyId, signedHeaders, signature] = request.get("authorization")?.match(AUTHORIZATION) ?? [];
  if (!accessKeyId || !signedHeaders) return undefined;
  const [path, query = ""] = request.originalUrl.split("?");
  const canonicalRequest = [
    request.method,
    path,
    query.split("&").sort().join("&"),
    ...signedHeaders.split(";").map((name) => `${name}:${request.get(name)}`),
    "",
    signedHeaders,
    sha256(request.body ?? ""),
  ];
  const time = request.get("x-amz-date") ?? "";
  const scope = [time.slice(0, 8), REGION, service, "aws4_request"];
  const text = ["AWS4-HMAC-SHA256", time, scope.join("/"), sha256(canonicalRequest.join("\n"))].join("\n");
  return {
    accessKeyId,
    isSignedWith: (secret: string) =>
      [...scope, text].reduce(hmac, Buffer.from(`AWS4${secret}`)).toString("hex") === signature,
  };
}

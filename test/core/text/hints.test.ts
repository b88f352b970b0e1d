import { expect, test } from "vitest";
import { diagnose } from "../../../src/core/text/hints.ts";

// The end-to-end tests show the other causes with the real programs. Azurite has no roles, so these are shown by text.
test.each([
  [
    "╷\n│ Error: listing blobs: unexpected status 403 (403 This request is not authorized to perform\n│ this operation using this permission.)\n╵",
    "azure-storage-role",
  ],
  [
    'Error acquiring the state lock\n\nStatusCode=403 Code="AuthorizationPermissionMismatch"',
    "azure-storage-role",
  ],
  ["Error acquiring the state lock\n\nError message: locked\nLock Info:\n  ID: 1", "state-locked"],
  ["Error acquiring the state lock\n\nError message: HTTP remote state endpoint requires auth", undefined],
  [
    "Error acquiring the state lock\n\nopen /s: permission denied\nLandfall's sandbox denied access to /s.",
    "sandbox-denied",
  ],
  ["sh: 1: az: not found", "no-azure-credential"],
  ["[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed", "unknown-ca"],
  ['Get "https://registry.example.test/v1": Forbidden', "proxy-refused"],
  ["Error: Unsupported argument", undefined],
  ["Error: 403 Forbidden: the key vault denies this", undefined],
])("%j is diagnosed as %s", (output, cause) => {
  expect(diagnose(output)?.cause).toBe(cause);
});

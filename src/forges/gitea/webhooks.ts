import { z } from "zod";
import { header, isSignedWith } from "../fields.ts";
import type { Webhooks } from "../forge.ts";
import { parseEvent, unwrapForm } from "../github-compatible.ts";

export const NAME = "gitea";

const FORMAT = {
  forge: NAME,
  eventHeader: "x-gitea-event",
  deliveryHeader: "x-gitea-delivery",
  pullActions: ["opened", "reopened", "synchronized", "edited", "label_updated", "label_cleared", "closed"],
  isOnPull: z.object({ is_pull: z.boolean().default(false) }).transform(({ is_pull }) => is_pull),
};

export function giteaWebhooks(secret: string | undefined): Webhooks {
  return {
    eventHeader: FORMAT.eventHeader,
    recognises: (headers) => FORMAT.eventHeader in headers,
    // Gitea signs the JSON, also when it sends that in a form.
    isAuthentic: (headers, body) =>
      isSignedWith(secret, unwrapForm(headers, body), header(headers, "x-gitea-signature")),
    unwrap: unwrapForm,
    parse: (headers, payload) => parseEvent(FORMAT, headers, payload),
  };
}

import { Router } from "express";
import { z } from "zod";
import { findRequest, found, Refusal, requestRoute, sendPage, validated } from "./http.ts";
import type { MergeRequest, Note, Site, User } from "./model.ts";
import { announceNote } from "./webhooks.ts";

const noteBody = z.object({ body: z.string().min(1).max(1_000_000) });

export function addNote(site: Site, request: MergeRequest, author: User, body: string, system = false): Note {
  const note = { id: site.nextId(), body, author, system, created_at: site.now(), awards: [] };
  request.notes.push(note);
  return note;
}

/** Stricter than any one version: every word is a command, and neither a fence nor indentation protects it. */
function runQuickActions(site: Site, request: MergeRequest, text: string): string {
  const kept: string[] = [];
  for (const line of text.replaceAll("\r", "").split("\n")) {
    const command = /^[\s\0]*\/(\w+)/.exec(line)?.[1];
    if (command) site.quickActions.push(line);
    else kept.push(line);
    if (command?.toLowerCase() === "close") request.state = "closed";
  }
  return kept.join("\n").trim();
}

export function noteRoutes(site: Site): Router {
  const notes = `${requestRoute}/notes`;
  const noteIn = (request: MergeRequest, noteId: unknown) =>
    found(request.notes.find(({ id }) => String(id) === noteId));

  return Router()
    .get(notes, (request, response) => {
      const { notes: all } = findRequest(site, request);
      sendPage(request, response, request.query.sort === "asc" ? all : all.toReversed());
    })
    .post(notes, (request, response) => {
      const target = findRequest(site, request);
      const text = runQuickActions(site, target, validated(noteBody, request.body).body);
      if (!text) return void response.status(202).json({ commands_changes: {} });
      const note = addNote(site, target, site.users.bot, text);
      response.status(201).json(note);
      void announceNote(site, target, note, "create");
    })
    .put(`${notes}/:note`, (request, response) => {
      const target = findRequest(site, request);
      const note = noteIn(target, request.params.note);
      if (note.author !== site.users.bot) throw new Refusal(403, "403 Forbidden");
      note.body = runQuickActions(site, target, validated(noteBody, request.body).body);
      response.json(note);
      void announceNote(site, target, note, "update");
    })
    .post(`${notes}/:note/award_emoji`, (request, response) => {
      const { awards } = noteIn(findRequest(site, request), request.params.note);
      const { name } = validated(z.object({ name: z.string().regex(/^[\w+-]+$/) }), request.body);
      if (awards.includes(name))
        throw new Refusal(404, "404 Award Emoji Name has already been taken Not Found");
      awards.push(name);
      response.status(201).json({ id: site.nextId(), name });
    });
}

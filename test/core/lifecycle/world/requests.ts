export const CANCEL = { kind: "cancel" };
export const UNLOCK = { kind: "unlock" };
export const PARTIAL = ["-target=null_resource.one"];

export function plan(name = null, args = []) {
  return { kind: "plan", selection: selecting(name), args };
}

export function apply(name = null) {
  return { kind: "apply", selection: selecting(name), args: [] };
}

export function destroy(name = null) {
  return { ...apply(name), destroy: true };
}

export function onProjects(kind, name = null) {
  return { kind, selection: selecting(name), args: [], operands: ["null_resource.one"] };
}

function selecting(name) {
  return name ? { by: "name", name } : { by: "changes" };
}

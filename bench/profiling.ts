/** The wrapper under which a Landfall process leaves a CPU profile in `dir`, if one is given. */
export function profiling(dir: string | undefined): string[] {
  const script = 'node=$1; shift; exec "$node" --cpu-prof --cpu-prof-dir="$0" "$@"';
  return dir ? ["/bin/sh", "-c", script, dir] : [];
}

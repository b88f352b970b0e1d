const NOTE_STOP = "trap landfall_stopped=yes INT TERM";

/**
 * The end of a bash script that runs these commands out of reach of its caller. After an interrupt Terragrunt sends
 * its child a second one, and 30 seconds later kills it and closes its pipes. Each of those would end Terraform
 * before it has saved its state. Here they hit only the script: the commands get the interrupt of their process
 * group, and what they print too late goes to the log of `supervisor.ts`, which waits while their marker exists.
 */
export function shielded(commands: string): string {
  return `landfall_relay() {
    # cat would lose the text that it failed to write.
    trap '' INT TERM PIPE
    LC_ALL=C
    while landfall_end='\\n'; IFS= read -r landfall_text || { landfall_end=; [[ $landfall_text ]]; }; do
      printf "%s$landfall_end" "$landfall_text" || printf "%s$landfall_end" "$landfall_text" >>"\${landfall_log:-/dev/null}"
    done
    return 0
  }
  set -o pipefail
  ${NOTE_STOP}
  (
    ${NOTE_STOP}
    # The bash of macOS has no BASHPID.
    landfall_marker=\${landfall_log:+$landfall_log.running.\${BASHPID:-$(exec /bin/sh -c 'echo $PPID')}}
    [[ $landfall_marker ]] && : >"$landfall_marker"
    { ${NOTE_STOP}; {
      ${NOTE_STOP}
      # Commands that start after the interrupt would never get it.
      [[ $landfall_stopped ]] && exit 130
      ${commands}
    } 2>&1 >&3 3>&- | landfall_relay >&2 2>/dev/null 3>&-; } 3>&1 | landfall_relay 2>/dev/null
    landfall_code=$?
    command -p rm -f "$landfall_marker"
    exit $landfall_code
  )
  exit`;
}

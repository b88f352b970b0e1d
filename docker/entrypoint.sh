#!/bin/sh
# Runs the operator's start-up scripts, and then Landfall with the container's arguments.
set -eu
for script in /docker-entrypoint.d/*.sh; do
  if [ -x "$script" ]; then "$script"; fi
done
case ${1:-} in
  landfall | atlantis) shift ;;
esac
exec landfall "$@"

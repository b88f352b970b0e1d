#!/bin/sh
# Builds the project in the working directory, and puts it into $1 with the locked versions of what it needs to run.
set -eu
target=$1
if [ -s /run/secrets/ca ]; then export NODE_EXTRA_CA_CERTS=/run/secrets/ca; fi

npm ci --include=dev --ignore-scripts --no-audit --no-fund
npm run build
npm prune --omit=dev --ignore-scripts --no-audit --no-fund

mkdir -p "$target/commands"
mv dist node_modules package.json schemas LICENSE "$target"
chmod +x "$target/dist/cli/main.js"
# The second name is for a `command` that was written for Atlantis.
for name in landfall atlantis; do ln -s ../dist/cli/main.js "$target/commands/$name"; done

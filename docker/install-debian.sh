#!/bin/sh
# Installs Debian's packages, from APT_MIRROR if that is set.
set -eu
if [ -n "${APT_MIRROR:-}" ]; then
  sed -i -E "s#^URIs: .*/(debian(-security)?)/?\$#URIs: ${APT_MIRROR%/}/\\1#" /etc/apt/sources.list.d/debian.sources
fi
trust=
if [ -s /run/secrets/ca ]; then trust=-oAcquire::https::CAInfo=/run/secrets/ca; fi

apt-get $trust update
DEBIAN_FRONTEND=noninteractive apt-get $trust install --yes --no-install-recommends "$@"
rm -rf /var/lib/apt/lists/*

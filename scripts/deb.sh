#!/bin/bash
# ./run deb: Build the Debian package in build-deb/, and check it with lintian.
source scripts/common.sh

install_packages build deb

# dpkg-buildpackage litters its tree and writes to the parent, so it gets a copy.
rm -rf build-deb/source build-deb/profd*
mkdir -p build-deb/source
git ls-files -z --cached --others --exclude-standard |
    tar --create --null --ignore-failed-read --files-from - | tar --extract -C build-deb/source

# debhelper gives the build a temporary home, where a compiler cache would not last.
export CCACHE_DIR=$PWD/build-deb/ccache
export DEB_BUILD_OPTIONS="terse ${DEB_BUILD_OPTIONS:-}"
if ! (cd build-deb/source && dpkg-buildpackage --build=binary --no-sign) &>build-deb/log; then
    tail -n 30 build-deb/log >&2
    exit 1
fi
lintian --allow-root --fail-on error,warning build-deb/profd_*.changes >&2
ls build-deb/profd_*.deb

#!/bin/bash
# ./run build: Install missing packages and build the optimised programs in build/.
source scripts/common.sh

install_packages build
build_in build

#!/bin/bash
# Until it is ended: clang, whose libraries are 170 MB, on C++ templates.
set -eu
echo '#include <regex>
bool f(const char *text) { return std::regex_match(text, std::regex("a")); }' >unit.cpp
while :; do
    clang++ -O2 -c unit.cpp
done

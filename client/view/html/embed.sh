#!/bin/bash
# embed.sh FILE...: prints C that holds each file as a string, named like page_css for page.css.
set -euo pipefail

echo '#include "client/view/html/assets.h"'
for file in "$@"; do
    name=${file##*/}
    echo "const char ${name//./_}[] ="
    od -An -v -to1 "$file" | sed 's/ /\\/g; s/.*/"&"/'
    echo ';'
done

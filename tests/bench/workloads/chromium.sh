#!/bin/bash
# Until it is ended: Chromium, a program of over 200 MB, laying out a page.
set -eu
echo '<body><script>for (let i = 0; i < 300; i++) {
    document.body.innerHTML = "<p>text <b>bold</b></p>".repeat(300); document.body.offsetHeight; }</script>' >page.html
while :; do
    chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' \
        --user-data-dir=profile --dump-dom page.html >/dev/null 2>&1
done

#!/bin/bash
# Until it is ended: a Node.js server that answers with compressed JSON, and its client.
set -eu
cat >web.js <<'END'
const http = require("http"), zlib = require("zlib"), crypto = require("crypto");
const socketPath = "web.sock";
const order = (id) => ({ id, token: crypto.createHash("sha1").update(`${id}`).digest("hex") });
const ask = () => http.get({ socketPath, agent }, (reply) => {
  const parts = [];
  reply.on("data", (part) => parts.push(part));
  reply.on("end", () => ask(JSON.parse(zlib.gunzipSync(Buffer.concat(parts)))));
}).on("error", () => setTimeout(ask, 50));
const agent = new http.Agent({ keepAlive: true });
if (process.argv[2] === "server") {
  http.createServer((_, reply) => reply.end(zlib.gzipSync(JSON.stringify([...Array(8).keys()].map(order)))))
    .listen(socketPath);
} else {
  for (let i = 0; i < 16; i++) ask();
}
END
trap 'rm -f "/tmp/perf-$server.map" "/tmp/perf-$client.map"' EXIT
node --perf-basic-prof web.js server &
server=$!
node --perf-basic-prof web.js client &
client=$!
wait

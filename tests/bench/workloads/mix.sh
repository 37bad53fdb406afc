#!/bin/bash
# Until it is ended: a compiler and a compressor on one CPU, and Python, Redis and SQLite on another.
set -eu
redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &

for i in $(seq 150); do
    echo "int f$i(int *a, int n) { int s = $i; for (int i = 0; i < n; i++) s += a[i] * (i ^ $i) % 7; return s; }"
done >unit.c

while :; do
    gcc -O2 -c unit.c
    zstd -q -9 -c </usr/bin/python3 >/dev/null
done &

while :; do
    /usr/bin/python3 -c 'import json, re
for i in range(150): re.findall(r"\d+", json.dumps(json.loads(json.dumps({str(k): [k] * 5 for k in range(300)}))))'
    redis-benchmark -s redis.sock -n 30000 -P 8 -t set,get,zadd -r 10000 -q >/dev/null
    sqlite3 :memory: 'create table t as select value v, hex(randomblob(8)) h from generate_series(1, 150000);
        create index i on t(h); select count(*) from t a join t b on a.h = b.h' >/dev/null
done

#!/usr/bin/env bash
# Copies a messy export to Parquet and shows the result. `make run` runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

cat <<'TEXT'
examples/orders.jsonl is Extended JSON, as mongoexport writes it. Its `total` is now an integer and
now a double, `zip` mixes numbers and text, and `gift` and `coupon` first appear in the last rows.
TEXT
show headrace copy examples/orders.jsonl build/orders.parquet --mode overwrite
show headrace schema build/orders.parquet
show headrace head build/orders.parquet

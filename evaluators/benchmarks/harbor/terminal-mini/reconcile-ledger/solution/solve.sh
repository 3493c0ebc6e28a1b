#!/bin/bash
cat >/app/reconcile.py <<'END'
import csv, json, sys
from decimal import Decimal
from pathlib import Path

rows, balances = {}, {}
for path in sorted(Path(sys.argv[1]).glob("export-*.csv"), key=lambda path: int(path.stem[7:])):
    rows.update((row["id"], row) for row in csv.DictReader(path.open()))
for row in rows.values():
    if row["status"] != "void":
        cents = int(100 * Decimal(row["amount"].replace(",", "").replace("(", "-").rstrip(")")))
        balances[row["account"]] = balances.get(row["account"], 0) + cents
print(json.dumps(balances))
END
python3 /app/reconcile.py /app/ledger >/app/balances.json

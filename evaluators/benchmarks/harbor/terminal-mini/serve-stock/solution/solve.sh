#!/bin/bash
cd /app
mkdir -p data
sed -i s/8462/8642/ service.ini
python3 - <<'END'
import csv, sqlite3
from pathlib import Path

with sqlite3.connect("data/stock.db") as database:
    database.execute("CREATE TABLE stock (item TEXT, count INTEGER)")
    database.executemany("INSERT INTO stock VALUES (:item, :count)", csv.DictReader(open("counts.csv")))
source = Path("server.py").read_text()
for wrong, right in [
    ("import Path", "import Path\nfrom urllib.parse import unquote"),
    ("self.path", "unquote(self.path)"),
    ("fetchone()", "fetchone() or [None]"),
    ("(200)", "(404 if count is None else 200)"),
]:
    source = source.replace(wrong, right)
Path("server.py").write_text(source)
END
python3 server.py &
until (: </dev/tcp/127.0.0.1/8642) 2>/dev/null; do sleep 0.05; done

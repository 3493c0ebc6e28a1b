import json
import subprocess
import tempfile
from pathlib import Path


def reconcile(folder):
    return json.loads(subprocess.check_output(["python3", "/app/reconcile.py", folder], timeout=20))


expected = {"rent": 110000, "food": 1564, "travel": 130140, "office": 820}
assert json.loads(Path("/app/balances.json").read_text()) == expected, "balances.json is wrong"
assert reconcile("/app/ledger") == expected, "the script is wrong on /app/ledger"

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "export-9.csv").write_text(
        'id,account,amount,status\na,tax,"(2,000.10)",posted\nb,fees,5.00,void\nc,toll,1.15,posted\n'
    )
    Path(folder, "export-11.csv").write_text(
        "amount,id,status,account\n0.29,b,posted,fees\n1.15,c,void,toll\n"
    )
    assert reconcile(folder) == {"tax": -200010, "fees": 29}, "the script is wrong on other exports"

import http.client
import json
from pathlib import Path
from urllib.parse import quote


def get(item):
    connection = http.client.HTTPConnection("127.0.0.1", 8642, timeout=5)
    connection.request("GET", f"/stock/{quote(item)}")
    reply = connection.getresponse()
    return reply.status, reply.read()


counts = {"bolt": 120, "washer": 0, "wing nut": 37, "hinge": 8}
for item, count in counts.items():
    status, body = get(item)
    assert status == 200 and json.loads(body) == {"item": item, "count": count}, f"{item} is wrong"
assert get("anvil")[0] == 404, "an unknown item does not give 404"
rows = ["item,count", *(f"{item},{count}" for item, count in counts.items())]
assert Path("/app/counts.csv").read_text().splitlines() == rows, "counts.csv was changed"

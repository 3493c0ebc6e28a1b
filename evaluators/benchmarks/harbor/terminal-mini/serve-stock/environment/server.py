"""Serves stock counts from the database that service.ini names: a table stock(item, count)."""

import configparser
import json
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

settings = configparser.ConfigParser()
settings.read(Path(__file__).with_name("service.ini"))
database = sqlite3.connect(f"file:{settings['service']['database']}?mode=ro", uri=True)


class Stock(BaseHTTPRequestHandler):
    def do_GET(self):
        item = self.path.removeprefix("/stock/")
        (count,) = database.execute("SELECT count FROM stock WHERE item = ?", [item]).fetchone()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"item": item, "count": count}).encode())


HTTPServer(("127.0.0.1", settings["service"].getint("port")), Stock).serve_forever()

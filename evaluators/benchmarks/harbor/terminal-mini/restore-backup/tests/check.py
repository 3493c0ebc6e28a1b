from pathlib import Path

site = Path("/srv/site")
found = {str(path.relative_to(site)): path.read_text() for path in site.rglob("*") if path.is_file()}
assert found == {
    "index.txt": "Welcome\n",
    "prices.txt": "tea 5\n",
    "news/open.txt": "Now open\n",
    "config/private.ini": "mode = live\n",
}, "/srv/site is not in the latest trusted state"
assert (site / "config/private.ini").stat().st_mode & 0o777 == 0o600, "private.ini has the wrong mode"
assert Path("/app/restored.txt").read_text().strip() == "ash", "restored.txt is wrong"

"""Times `view` in a browser, on a store that `perf.large_store --store FOLDER` has made.

    python -m perf.page FOLDER

Each step gives the time on the clock, and the CPU time of the server and of the browser.
"""

import argparse
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from playwright.sync_api import expect, sync_playwright

from perf.speed.bench import HARNESSGRID

PHRASES = ("no such phrase", "read from 12345", "the")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def cpu_seconds() -> tuple[float, float]:
    """The CPU time that the server and the browser have used so far."""
    totals = [0.0, 0.0]
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "view" in child.cmdline() or "chrom" in child.name():
                totals["chrom" in child.name()] += sum(child.cpu_times()[:2])
    return totals[0], totals[1]


def wait_until_idle() -> None:
    """Chromium stays busy for a second after it starts. A user's browser would be open already."""
    before = 0.0
    while (now := cpu_seconds()[1]) > before + 0.02:
        before = now
        time.sleep(2)


@contextmanager
def step(name: str) -> Iterator[None]:
    before, started = cpu_seconds(), time.perf_counter()
    yield
    wall = time.perf_counter() - started
    server, browser = (after - earlier for after, earlier in zip(cpu_seconds(), before, strict=True))
    print(f"{name:<34} {wall:5.2f} s  (CPU: server {server:.2f} s, browser {browser:.2f} s)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    store = parser.parse_args().store
    expect.set_options(timeout=300_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        page.goto("data:,")
        wait_until_idle()
        server = subprocess.Popen([HARNESSGRID, "view", store], stdout=subprocess.PIPE, text=True)
        assert server.stdout
        try:
            with step("from the command to the table"):
                page.goto(server.stdout.readline().strip())
                expect(page.locator("#standings td").first).to_be_visible()
            with step("the grid"):
                page.click("#to-episodes")
                expect(page.locator("#grid td").first).to_be_visible()
            with step("a trace"):
                page.locator("#grid .episode").first.click()
                expect(page.locator(".turn").first).to_be_attached()
            for phrase in PHRASES:
                with step(f"find '{phrase}'"):
                    page.evaluate("phrase => go({ find: phrase })", phrase)
            with step("failure kinds"):
                page.evaluate("go({ screen: 'failures' })")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()

"""`view` and `show --follow` on a sweep that is running, and who may read the live page."""

import asyncio
import re
import subprocess
import threading
from urllib.parse import urlsplit

import aiohttp
import psutil
from playwright.async_api import expect

from tests.support.cli import COMMAND, harnessgrid
from tests.support.endpoint import tool_results
from tests.support.sweeps import solver, start, wait_until, write_benchmark


async def test_the_page_and_show_follow_a_sweep_from_start_to_end(page, viewing, endpoint, tmp_path):
    gates, store, log = [threading.Event() for _ in range(4)], tmp_path / "store", tmp_path / "show.log"

    async def script(body):
        while not gates[len(tool_results(body))].is_set():
            await asyncio.sleep(0.02)
        return solver(body)

    endpoint.script = script
    sweep = ["executor=local", "harness=react", *endpoint.overrides, *write_benchmark(tmp_path, 2)]
    processes = [start("run", f"output_dir={store}", *sweep, log=tmp_path / "run.log")]
    try:
        await asyncio.to_thread(wait_until, lambda: len(endpoint.requests) >= 2)
        processes.append(start("show", store, "q1", "--follow", log=log))
        async with viewing(store) as address:
            await page.goto(address)
            await expect(page.locator("#status")).to_have_text("2 running, 0/2 scored")
            await page.locator("#progress").get_by_text("q1").click()
            await expect(page.locator(".pane")).to_contain_text("running")
            await expect(page.locator("#grid .episode")).to_have_text(["▶", "▶"])

            gates[0].set()
            await expect(page.locator(".pane .result")).to_have_count(1)
            await page.locator(".turn summary", has_text="Turn 1").click()
            await asyncio.to_thread(wait_until, lambda: "result 1" in log.read_text())
            shown = harnessgrid("show", store, "q1", here=True).stdout
            assert re.search(r"Turn 1 .*Outcome +running\n", shown, re.DOTALL)
            gates[1].set()
            await expect(page.locator(".pane .result")).to_have_count(2)
            await expect(
                page.locator(".pane .result").first
            ).to_be_hidden()  # It stays as the reader left it.
            await page.fill("#find", "figure 0")
            await expect(page.locator("#count")).to_contain_text("found in")
            await page.fill("#find", "")

            for gate in gates:
                gate.set()
            await expect(page.locator("#grid .episode")).to_have_text(["✗", "✓"])
            await expect(page.locator(".pane")).to_contain_text("exact_match 1")
            await expect(page.locator("#status")).to_have_text("2 scored")
            await page.click("#to-leaderboard")
            await expect(page.locator("#standings")).to_contain_text("50.0")
            harnessgrid("grade", store, "q0", "--score", "1", "--reason", "a typo in the key", here=True)
            await expect(page.locator("#standings")).to_contain_text(re.compile("100.0.*a typo in the key"))
        await expect(page.locator("#problem")).to_contain_text("no longer live")
        assert [await asyncio.to_thread(process.wait) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert re.findall(r"^Turn (\d)|^Answer +(\d+)", log.read_text(), re.MULTILINE) == [
        *((turn, "") for turn in "1234"),
        ("", "101"),
    ]


async def test_only_the_printed_address_reads_the_store_and_nothing_writes_to_it(quiz):
    store = quiz.cell("react", [1] * 10).write().folder
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    with subprocess.Popen([COMMAND, "view", store], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            parts = urlsplit(address)
            assert [each.laddr.ip for each in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]
            async with aiohttp.ClientSession() as session:
                for method, url, headers, status in (
                    ("GET", f"{address}overview", {}, 200),
                    ("GET", address.rstrip("/"), {"Host": "localhost:9000"}, 200),
                    ("GET", f"http://{parts.netloc}/", {}, 403),
                    ("GET", f"http://{parts.netloc}/é/overview", {}, 403),
                    ("GET", f"{address}overview", {"Host": f"rebound.example:{parts.port}"}, 403),
                    ("GET", f"{address}overview", {"Origin": "https://other.example"}, 403),
                    ("GET", f"{address}overview", {"Host": "localhost.rebound.example"}, 403),
                    ("GET", f"{address}overview", {"Origin": "http://127.0.0.1:1"}, 403),
                    ("POST", f"{address}overview", {}, 501),
                    ("GET", f"{address}episode?with=../../format", {}, 400),
                    ("GET", f"{address}tasks/all.parquet", {}, 404),
                    ("GET", f"{address}grid", {}, 404),
                ):
                    async with session.request(method, url, headers=headers) as response:
                        assert response.status == status, (url, headers)
                        assert "Access-Control-Allow-Origin" not in response.headers
            refusal = await asyncio.to_thread(harnessgrid, "view", store, "--port", parts.port, status=2)
            assert "another --port" in refusal.stderr
        finally:
            process.terminate()
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before

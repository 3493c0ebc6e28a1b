"""Each job of a reader, in a real browser. Those that ask for `address` run on the file and on the server."""

import json
import re
import subprocess

import pytest
from PIL import Image
from playwright.async_api import expect

from evaluators.reports.page import file
from harness_core.trace.events import Event, Kind
from tests.support.cli import harnessgrid, leaderboard
from tests.support.machine import require_program
from tests.support.stores import StoreBuilder

CLOSE = {"exact_match": 0, "within_5pct": 1}
TASKS = "#grid tbody th"


def long_trace():
    """Sixty turns. The last is cut off, and two others hold words that occur nowhere else."""
    events = [Event(Kind.ATTEMPT), Event(Kind.MESSAGE, name="user", key="r0", text="Begin.")]
    for turn in range(1, 61):
        arguments = json.dumps({"query": 'the "Zürich" ledger' if turn == 20 else f"page {turn}"})
        data = {"message": f"abc777{turn}", "cut_off": turn == 60, "tools": "", "kept": max(2 * turn - 3, 0)}
        data |= {"added": [f"abc777{turn - 1}", f"r{turn - 1}"][turn == 1 :], "reasoning": f"Thought {turn}."}
        text = "filler\n" * 100 + "a Needle in it" * (turn == 41)
        events += [
            Event(
                Kind.REPLY,
                data=data | {"tool_calls": [{"id": "c", "name": "search", "arguments": arguments}]},
            ),
            Event(Kind.MESSAGE, name="tool", key=f"r{turn}", text=text, data={"call_id": "c"}),
        ]
    return events


@pytest.fixture(scope="module")
def store(tmp_path_factory, journals, markup):
    builder = StoreBuilder(tmp_path_factory.mktemp("store"))
    builder.benchmark("quiz", 130, metrics=("exact_match", "within_5pct"))
    builder.cell("longharness", [1, 0, CLOSE, *[1] * 127], backbone=markup).trace(journals[0], 0)
    builder.cell("longhorizon", [0, 1, 1, *[0, 1] * 63, "crashed"]).trace(journals[1], 130)
    builder.trace(long_trace(), 135)
    builder.rows["grades"][0]["reason"] = f"Verdict {markup}"
    builder.rows["episodes"][7]["answer"] = "forty-two"
    builder.rows["episodes"][0]["citations"] = (
        '[{"source": "S2", "document": "april.txt", "start_line": 1, "end_line": 3}]'
    )
    builder.rows["episodes"][-1]["reason"] = "KeyError at mine.py"
    admitted = next(row for row in builder.rows["events"] if row["name"] == "revised")
    admitted["data"] = json.dumps(json.loads(admitted["data"]) | {"quote": "As printed", "value": 4400})
    builder.benchmark("other", 2).cell("react", [1, 0], benchmark="other")
    folder = builder.write().folder
    with pytest.MonkeyPatch.context() as patch:
        # Drawing is slow, and the plots have tests of their own.
        patch.setattr("evaluators.reports.page.content.PLOTS", {"scores": True})
        harnessgrid("report", folder, here=True)
        yield folder


@pytest.fixture(params=["file", "live"])
async def address(request, store, viewing):
    if request.param == "file":
        yield (store / "report.html").as_uri()
    else:
        async with viewing(store) as served:
            yield served


@pytest.fixture
async def grid(page, store):
    await page.goto(f"{(store / 'report.html').as_uri()}#screen=episodes")
    return lambda task: page.locator("#grid tbody tr").nth(task).locator(".episode")


async def test_find_searches_traces_answers_and_errors(page, address):
    await page.goto(address)
    for phrase, tasks in (
        ("needle IN", ["t005"]),
        ("abc777", []),  # Only in the ids of messages.
        ('"zürich" ledger', ["t005"]),
        ("forty-two", ["t007"]),
        ("thought 33", ["t005"]),
        ("cut_off", []),
        ("keyerror", ["t129"]),
        ("April revises", ["t000"]),
        ("Question 77?", ["t077"]),
        ("(.*", []),
    ):
        await page.fill("#find", phrase)
        await page.keyboard.press("Enter")
        await expect(page.locator(TASKS)).to_have_text(tasks)
    await page.fill("#find", "needle")
    await page.click("#grid .episode:not(.dim)")
    await expect(page.locator(".pane mark")).to_be_in_viewport()


async def test_two_traces_show_evidence_rounds_and_named_results_as_text(page, address, markup):
    await page.goto(f"{address}#screen=episodes")
    await page.get_by_role("button", name="t000").click()
    left, right = page.locator(".pane").first, page.locator(".pane").last
    await expect(left).to_contain_text(f"Verdict {markup}")
    await expect(left).to_contain_text("S2: april.txt, lines 1-3")
    await expect(left.locator(".superseded")).to_contain_text("superseded by E2")
    await expect(left.locator(".current")).to_contain_text(re.compile("quoteAs printedvalue4400.*cited"))
    await expect(left.locator(".result").first).to_contain_text("result of read")
    await expect(right.locator(".round", has_text="April revises it.")).to_contain_text("auditor: audit")
    await expect(left.locator(".reply")).to_contain_text(markup)
    for screen in ("episodes", "leaderboard", "plots", "failures", "terms", "more"):
        await page.click(f"#to-{screen}")
        await expect(page.locator(f"#{screen}")).to_contain_text(markup)
    assert (await page.title(), await page.locator("img").count()) == ("harnessgrid report", 0)


async def test_an_address_opens_what_was_seen_and_back_undoes_a_step(page, address):
    await page.goto(f"{address}#screen=episodes")
    await page.select_option("#show", label="A right, B wrong")
    await expect(page.locator(TASKS).nth(1)).to_have_text("t003")
    await page.get_by_role("button", name="t005").click()
    await expect(page.locator(".pane")).to_have_count(2)
    link = page.url
    await page.select_option("#benchmark", "other")
    await expect(page.locator("#grid thead")).to_contain_text("react")
    for arrive in (page.go_back, page.reload):
        await arrive()
        await expect(page.locator(".pane h2")).to_contain_text(
            ["longharness on t005", "longhorizon † on t005"]
        )
        await expect(page.locator("#benchmark")).to_have_value("quiz")
        await expect(page.locator("#show")).to_have_value("a-not-b")
    assert page.url == link
    await page.select_option("#show", label="B right, A wrong")
    await expect(page.locator(TASKS)).to_have_text(["t001", "t002"])

    await page.select_option("#show", "all")
    await page.select_option("#benchmark", "other")
    await expect(page.locator(TASKS)).to_have_count(2)
    episode = await page.locator("#grid .episode").last.get_attribute("value")
    await page.goto(f"{address}#open={episode}")
    await expect(page.locator(".pane h2")).to_contain_text("react on t001")
    await page.goto(f"{address}#open=gone&metric=x&show=y&page=-3&a=z&baseline=w")
    await expect(page.locator("#problem")).to_contain_text("no episode gone")


async def test_a_pair_is_of_one_task_and_hides_neither_its_row_nor_the_header(page, grid):
    for task in (3, 60):
        for place in (0, 1):
            await grid(task).nth(place).click()
        await expect(page.locator(".pane h2")).to_contain_text([f"on t{task:03}"] * 2)
    await expect(page.locator("#grid thead")).to_be_in_viewport(ratio=1)
    parts = (page.locator("#grid thead"), grid(60).last, page.locator("#panes"))
    header, row, panes = [await part.bounding_box() for part in parts]
    assert header["y"] + header["height"] <= row["y"] <= panes["y"] - row["height"]
    await page.click("#later")
    await expect(page.locator("#count")).to_have_text("101 to 130 of 130 tasks")


async def test_the_grid_and_the_failures_follow_the_metric(page, grid, store):
    await expect(grid(2).first).to_have_text("✗")
    await page.select_option("#show", "failure:within 5%")
    await expect(page.locator(TASKS)).to_have_text(["t002"])
    await page.select_option("#show", "all")
    await page.select_option("#metric", "within_5pct")
    await expect(grid(2).first).to_have_text("✓")
    await expect(page.locator("#key")).to_contain_text("right by within_5pct")
    await page.click("#to-failures")
    await expect(page.locator("#failures h2")).to_contain_text("by within_5pct")
    await expect(page.locator("#failures tbody tr").first.locator("td").nth(4)).to_have_text("1")
    record = leaderboard(store, "--table", "failures", "--metric", "within_5pct")[0]
    assert (record["metric"], record["wrong"]) == ("within_5pct", 1)


async def test_a_long_trace_is_an_outline_that_the_keyboard_alone_can_read(page, grid):
    await expect(grid(0).first).to_be_visible()
    await page.focus("#later")
    for key in ("Tab", *["ArrowDown"] * 5, "ArrowRight", "ArrowRight", "Enter"):
        await page.keyboard.press(key)
    trace = page.locator(".trace")
    await expect(trace).to_be_focused()
    await expect(trace.locator(".turn").last).to_contain_text("Turn 60 cut off")
    assert await trace.evaluate("trace => trace.scrollHeight") < 2000
    height = (await trace.bounding_box())["height"]
    await page.keyboard.press("e")
    await expect(page.locator("#grid")).to_be_hidden()
    assert (await trace.bounding_box())["height"] > 1.3 * height
    await page.get_by_label("Go to turn").select_option("50")
    await expect(trace.get_by_text("Thought 50.")).to_be_in_viewport()
    await page.keyboard.press("n")
    await expect(trace.get_by_text("Thought 51.")).to_be_in_viewport()
    await page.keyboard.press("u")
    await expect(trace.locator("details:not([open])")).to_have_count(0)
    await page.keyboard.press("j")
    await expect(page.locator(".pane h2")).to_contain_text("longhorizon † on t006")
    await page.keyboard.press("Escape")
    await expect(grid(6).last).to_be_focused()


async def test_the_reader_picks_a_baseline_sorts_and_sees_p_values_and_the_best_row(page, address, store):
    await page.goto(address)
    rows = page.locator("#standings .panel").first.locator("tbody tr")
    compared = harnessgrid(
        "compare", store, "harness=longhorizon", "harness=longharness", "--format", "json", here=True
    )
    difference = f"{100 * json.loads(compared.stdout)[0]['difference']:+.1f}***"
    await expect(rows).to_contain_text(["baseline", difference])
    await expect(rows.last).to_contain_text("<0.001 (<0.001)")
    await page.select_option("#baseline", index=1)
    await expect(rows).to_contain_text([difference.replace("-", "+"), "baseline"])
    for order in (["longharness", "longhorizon"], ["longhorizon", "longharness"]):
        await page.locator("#standings").get_by_role("button", name="exact_match").click()
        await expect(page.locator("#standings [aria-sort]")).to_have_count(1)
        await expect(rows).to_contain_text(order)
    await expect(rows.last).to_have_class("best")


async def test_no_column_is_lost_on_a_narrow_screen_or_on_paper(page, store, tmp_path):
    await page.set_viewport_size({"width": 700, "height": 720})
    for screen, last in (("leaderboard", "cost"), ("terms", "task_seconds")):
        await page.goto(f"{(store / 'report.html').as_uri()}#screen={screen}")
        await expect(page.locator(f"#{screen}")).to_contain_text("the columns go on")
        edges = await page.locator(f"#{screen} th").evaluate_all(
            "all => all.map(th => th.getBoundingClientRect().right)"
        )
        assert max(edges) <= 700
        await page.set_viewport_size({"width": 1900, "height": 720})
        await page.pdf(path=tmp_path / "page.pdf", format="A4")
        await page.set_viewport_size({"width": 700, "height": 720})
        printed = subprocess.check_output(
            [require_program("pdftotext"), tmp_path / "page.pdf", "-"], text=True
        )
        assert last in printed
        assert "***" in printed or screen == "terms"


async def test_tables_and_plots_can_be_copied_and_saved(page, address):
    async def saved(name):
        async with page.expect_download() as download:
            await page.locator("section:not([hidden])").get_by_label(name).first.click()
        return (await (await download.value).path()).read_bytes()

    await page.goto(address)
    await page.get_by_label("Copy LaTeX").first.click()
    await expect(page.get_by_label("Copy LaTeX").first).to_have_text("Copied")
    assert r"\begin{tabular}" in await page.evaluate("navigator.clipboard.readText()")
    assert (await saved("Save CSV")).startswith(b"benchmark,backbone,harness")
    await page.click("#to-plots")
    await expect(page.locator("#plots svg").first).to_be_visible()
    assert [(await saved(f"Save {form}"))[:4] for form in ("PNG", "SVG")] == [b"\x89PNG", b"<?xm"]
    assert address.startswith("file:") or (await saved("Save PDF")).startswith(b"%PDF")


async def test_the_theme_follows_the_system_and_can_be_switched(page, grid):
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(22, 25, 29)")
    await page.click("#theme")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


async def test_large_traces_go_beside_the_page_and_gated_ones_nowhere(tmp_path, journals, page, monkeypatch):
    monkeypatch.setattr(file, "MOST_INLINE_BYTES", 1)
    monkeypatch.setattr("evaluators.reports.page.content.PLOTS", {})
    builder = StoreBuilder(tmp_path / "store").benchmark("quiz", 1, task=lambda _: {"question": "Secret"})
    builder.cell("longharness", [0], episode={"answer": "Secret", "reason": "Secret"}, gated=True).trace(
        journals[0]
    )
    builder.rows["grades"][0]["reason"] = "Secret"
    prompt = next(
        row for row in builder.rows["events"] if (row["kind"], row["name"]) == (Kind.MESSAGE, "user")
    )
    prompt["data"] = '{"images": ["screen.png", "lost.png"]}'
    store, output = builder.write(), tmp_path / "shared/my #1.html"
    store.images.mkdir()
    Image.new("RGBA", (1440, 900)).save(store.images / "screen.png")
    harnessgrid("report", store.folder, "-o", output, "--include-gated", here=True)
    assert (tmp_path / "shared/my #1_traces").is_dir()
    await page.goto(f"{output.as_uri()}#find=defense+was+4,400")
    await page.click("#grid .episode")
    await page.get_by_text("Unfold all").click()
    await page.locator(".pane img").scroll_into_view_if_needed()
    await expect(page.locator(".pane img")).to_have_js_property("naturalWidth", 720)

    monkeypatch.setattr(file, "MOST_INLINE_BYTES", 1 << 20)
    harnessgrid("report", store.folder, "-o", output, here=True)
    assert list(output.parent.iterdir()) == [output]
    await page.reload()
    await expect(page.locator(".pane")).to_contain_text("gated")
    unpacked = await page.evaluate(
        "Promise.all([packed.answers, packed.batches].flatMap(Object.values).map(unpack))"
    )
    assert not re.search("Secret|4,400", json.dumps(unpacked) + output.read_text())


async def test_a_report_of_a_run_that_has_just_begun(quiz, page):
    store = quiz.cell("react", [None] * 10).write().folder
    harnessgrid("report", store, here=True)
    await page.goto((store / "report.html").as_uri())
    await expect(page.locator("#leaderboard")).to_contain_text("10 not started")
    await page.click("#to-plots")
    await expect(page.locator("#plots")).to_contain_text("nothing to plot")
    await page.click("#to-episodes")
    await page.locator("#grid .episode").first.click()
    await expect(page.locator(".pane")).to_contain_text("none: not started")

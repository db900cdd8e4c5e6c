"""The HTML report, in headless Chromium."""

import dataclasses
import itertools
import os
import shutil

import harness
import pytest
from playwright.sync_api import expect, sync_playwright

from gradsan.findings.model import (
    DeviceMemory,
    Finding,
    Fix,
    Graph,
    GraphEdge,
    GraphGroup,
    Location,
    Look,
    Memory,
    MemoryItem,
    MemoryRow,
    MemorySample,
    MemoryShare,
    Parameter,
    Report,
    Term,
)
from gradsan.findings.page import page as rule_page
from gradsan.findings.report import load
from gradsan.output.html import to_fragment, to_html
from gradsan.output.html.spark import spark

pytestmark = pytest.mark.slow

REPORT = load(harness.ROOT / "tests" / "data" / "report-v1.json")
TWO_MB = 2_000_000


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page from a file. It may raise no error, log nothing and request nothing."""
    pages, events = [], []

    def open_page(html, **options):
        path = tmp_path / f"{len(pages)}.html"
        path.write_bytes(html.encode())
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.on("pageerror", lambda error: events.append(error))
        page.on("console", lambda message: events.append(message))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert events == []


def with_graph(groups, edges):
    graph = Graph(tuple(groups), tuple(edges))
    return Report((dataclasses.replace(REPORT.findings[0], graph=graph),))


def full_of(text, count):
    """A report with `text` in every string, and `count` of everything."""
    places = tuple(
        Location(f"{i}{text}", 1, 2, 1, 5, source=text, label=text, step=i) for i in range(count)
    )
    groups = tuple(GraphGroup(i, text, place, i, mark=text) for i, place in enumerate(places))
    edges = tuple(GraphEdge(i, j, text) for i in range(count) for j in range(max(i - 3, 0), i))
    fix = Fix(text, (), diff=f"+{text}\n" * count)
    texts = (text,) * count
    finding = Finding(text, "error", text, places[0], places[1:], places, texts, texts, fix=fix)
    finding = dataclasses.replace(finding, graph=Graph(groups, edges))
    items = (MemoryItem("saved", text, text, 1000),) * count
    rows = tuple(MemoryRow(place, items) for place in places)
    kinds = {"kept": 1000, **{f"{text}{i}": 1 for i in range(count)}}
    shares = tuple(MemoryShare(f"{text}{i}.{text}", kinds) for i in range(count))
    devices = tuple(DeviceMemory(f"{text}{i}", 1, text, kinds, shares, shares) for i in range(12))
    memory = Memory(1000, 1, rows, tuple(MemorySample(i, i) for i in range(count)), devices)
    names = tuple(f"{text}.{text}{i}" for i in range(count))
    history = tuple(Look(i, i, i) for i in range(count))
    parameters = tuple(
        Parameter(name, "not-updated", 1, name, location=place, history=history)
        for name, place in zip(names, places, strict=True)
    )
    terms = tuple(Term(text, place, place, names[:1], names[1:2]) for place in places[:3])
    report = Report((finding,) * count, text, count, unobserved=texts, memory=memory)
    return dataclasses.replace(report, parameters=parameters, terms=terms, checked=texts)


def adapters():
    """24 frozen blocks with an adapter each. That of block 17 stopped in step 10."""
    history = tuple(Look(step, 10.0**-step, 0.01) for step in (1, 10, 19))
    parameters = []
    for i in range(24):
        adapter = Parameter(f"model.layers.{i}.adapter.weight", "trained", history=history)
        if i == 17:
            stopped = (*history[:1], Look(10, 1.0, 0.0))
            adapter = Parameter(adapter.name, "not-updated", 10, "its rate is 0", history=stopped)
        parameters += (Parameter(f"model.layers.{i}.base.weight", "frozen"), adapter)
    names = tuple(p.name for p in parameters[1::2])
    terms = (Term("task", reaches=names), Term("penalty", cut=names[:2]))
    return Report((), "train.py", 19, parameters=tuple(parameters), terms=terms, optimizer_steps=19)


def boxes(page, selector):
    expect(page.locator(".laid-out").first).to_be_visible()
    return page.locator(selector).evaluate_all(
        "all => all.map(element => element.getBoundingClientRect().toJSON())"
    )


def overlap(a, b):
    across = a["left"] < b["right"] and b["left"] < a["right"]
    return across and a["top"] < b["bottom"] and b["top"] < a["bottom"]


def colour(locator, name):
    return locator.evaluate(f"element => getComputedStyle(element).{name}")


def test_finding_is_shown_on_its_source(visit):
    finding = visit(to_html(REPORT)).locator("#finding-1")
    expect(finding.locator("h2")).to_have_text("frames carries the graph of step 1 into step 2")
    expect(finding.locator(".number")).to_have_text(["7", "10", "12"])
    expect(finding.locator("mark.cause")).to_have_text("frames[:]")
    expect(finding.locator(".line").last.locator(".label")).to_have_text(
        ["freed that graph step 1", "needed it again step 2"]
    )
    expect(finding.locator(".fix .added")).to_have_text("+    frames.detach_()")
    expect(finding.locator(".caller")).to_contain_text("main.py:4")


def test_graph_is_coloured_by_step_with_the_fault_marked(visit):
    page = visit(to_html(REPORT))
    tops = [box["top"] for box in boxes(page, ".node")]
    assert tops == sorted(set(tops))
    fills = [colour(node, "backgroundColor") for node in page.locator(".node").all()]
    assert fills[1] != fills[2] == fills[3]
    expect(page.locator(".node.marked .flag")).to_have_text("freed")
    expect(page.locator(".edge.flag")).to_have_text("carried over")
    expect(page.locator(".canvas g")).to_have_count(4)
    expect(page.locator(".canvas g.marked")).to_have_count(1)


def test_click_on_a_node_shows_its_line(visit):
    page = visit(to_html(REPORT))
    page.locator(".node", has_text="fit.py:11").click()
    expect(page.locator(".detail pre")).to_have_text("misfit = (frames - observed).square().mean()")
    expect(page.locator(".line.chosen")).to_have_count(0)
    page.locator(".node.marked").click()
    expect(page.locator(".line.chosen .number")).to_have_text("10")


def test_everything_works_from_the_keyboard(visit):
    page = visit(to_html(REPORT), color_scheme="light")
    boxes(page, ".node")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator(":focus")

    expect(press("Tab", "Enter")).to_have_text("Light theme")
    expect(press("Tab", "Tab", "Enter")).to_have_id("finding-2")
    expect(press("Shift+Tab")).to_contain_text("step 2")
    expect(press("ArrowDown", "ArrowDown")).to_contain_text("fit.py:11")
    expect(press("ArrowUp", "ArrowUp", "ArrowUp")).to_contain_text("depth")
    expect(page.locator(".detail pre")).to_contain_text("depth = torch.rand")
    expect(press("Tab", "Tab", "Enter")).to_contain_text("42.0 MB")
    expect(page.get_by_text("gradient of depth on cpu")).to_be_visible()


def test_theme_follows_the_system_until_the_button_is_pressed(visit):
    def brightness(page):
        colours = (colour(page.locator("body"), name) for name in ("backgroundColor", "color"))
        return [sum(map(int, text[4:-1].split(","))) / 3 for text in colours]

    light, dark = (visit(to_html(REPORT), color_scheme=scheme) for scheme in ("light", "dark"))
    assert brightness(light)[0] > 200 > 50 > brightness(light)[1]
    assert brightness(dark)[1] > 200 > 50 > brightness(dark)[0]
    dark.get_by_role("button", name="Light theme").click()
    assert brightness(dark) == brightness(light)


def test_memory_is_shown_over_the_steps_and_by_line(visit):
    memory = visit(to_html(REPORT)).locator(".memory")
    expect(memory.locator("h2")).to_contain_text("118.0 MB at the peak, in step 40")
    expect(memory.locator(".tick")).to_have_text(["10", "20", "30", "40"])
    expect(memory.locator("summary b")).to_have_text(["66.0 MB", "42.0 MB", "10.0 MB"])
    widths = [bar.bounding_box()["width"] for bar in memory.locator(".bar .saved").all()]
    assert [66 * width / widths[0] for width in widths] == pytest.approx([66, 0, 10], abs=0.2)
    plot, peak = (memory.locator(name).bounding_box() for name in (".plot", ".peak"))
    from_top = (peak["y"] + peak["height"] / 2 - plot["y"]) / plot["height"]
    assert 150 * (1 - from_top) == pytest.approx(118, abs=1)


def test_device_is_shown_by_kind_and_by_module(visit):
    blocks = [MemoryShare(f"net.blocks.{i}.mlp", {"activations": 10**6}) for i in range(6)]
    modules = (*blocks, MemoryShare("net.head", {"weights": 10**6}))
    kinds = {"weights": 10**6, "activations": 6 * 10**6, "rest": 3 * 10**6}
    device = DeviceMemory("cuda:0", 4, "out-of-memory", kinds, modules, (), *[10**7] * 3)
    card = visit(to_html(Report(memory=Memory(0, 0, (), (), (device,))))).locator(".device")
    expect(card.locator("h2")).to_have_text("cuda:0 held 10.0 MB when memory ran out, after step 4")
    widths = [part.bounding_box()["width"] for part in card.locator("> .bar i").all()]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 6, 3], abs=0.01)
    expect(card.locator("th[scope=row]")).to_have_text(["net", "blocks.{0-5}.mlp", "head"])
    expect(card.locator("td b")).to_have_text(["7.0 MB", "6.0 MB", "1.0 MB"])


def test_thinned_timeline_keeps_a_spike(visit):
    timeline = tuple(MemorySample(i, 9000 if i == 75_003 else 10) for i in range(100_000))
    page = visit(to_html(Report(memory=Memory(9000, 75_003, (), timeline))))
    assert page.locator(".peak").get_attribute("style") == "left:75.0%;top:10.0%"
    expect(page.locator(".omitted")).to_contain_text("of 100,000 samples")


@pytest.mark.parametrize("render", [to_html, to_fragment])
def test_markup_in_the_source_stays_text(visit, render):
    text = "\"'></script></template><!-- <em>&amp; {{ 7 * 7 }}\x00\u202e\ud800"
    shown = text[:-3] + r"\x00\u202e\ud800"
    page = visit(render(full_of(text, 2))).frames[-1]
    expect(page.locator(".laid-out")).to_have_count(2)
    for selector in (
        ".finding h2",
        ".line pre",
        ".label",
        ".detail pre",
        ".added",
        ".memory summary",
        ".device h2",
        ".device code",
        ".device th[scope=row]",
    ):
        expect(page.locator(selector).first).to_contain_text(shown)
    for selector in (".closing", ".unobserved", "summary .module", ".reason", ".terms table"):
        expect(page.locator(selector).first).to_contain_text(shown)
    expect(page.locator("em")).to_have_count(0)
    expect(page.locator("script")).to_have_count(1)


def test_graph_of_100_000_nodes_is_thinned_around_the_fault(visit):
    count, fault = 100_000, 70_000
    place = REPORT.findings[0].cause
    groups = (GraphGroup(i, "Add", place, i, mark="freed" * (i < fault)) for i in range(count))
    edges = (GraphEdge(i - 1, i, "carried" * (i == fault)) for i in range(1, count))
    html = to_html(with_graph(groups, edges))
    assert len(html.encode()) < TWO_MB
    page = visit(html)
    nodes = boxes(page, ".node")
    assert not any(overlap(a, b) for a, b in itertools.combinations(nodes, 2))
    assert overlap(*boxes(page, ".edge.flag"), *boxes(page, ".viewport"))
    expect(page.locator(".detail")).to_contain_text(f"step {fault}")
    expect(page.locator(".graph")).to_contain_text("Thinned to 64 of 100,000 groups")
    expect(page.locator(".graph")).to_contain_text("99,936 more nodes")


def test_dense_graph_with_cycles_and_loose_ends_is_drawn(visit):
    groups = [GraphGroup(i, "Mul", step=i // 10) for i in range(60)]
    edges = [GraphEdge(a, b) for a in range(61) for b in range(61)] + [GraphEdge(59, 3, "cut")]
    page = visit(to_html(with_graph(groups, edges)))
    nodes = boxes(page, ".node")
    assert len(nodes) == 60
    assert not any(overlap(a, b) for a, b in itertools.combinations(nodes, 2))
    expect(page.locator(".edge.flag")).to_have_text("cut")


@pytest.mark.parametrize("render", [to_html, to_fragment])
@pytest.mark.parametrize("text", ['"', "``", "\U0001f600", "\U000e0001"])
def test_any_report_fits_in_2_mb(render, text):
    report = full_of(text * 1000, 150)
    html = render(dataclasses.replace(report, findings=report.findings[:3]))
    assert len(html.encode()) < TWO_MB
    assert "Not shown: 129 more places." in html


def test_findings_that_do_not_fit_are_counted():
    html = to_html(Report(REPORT.findings * 500))
    assert len(html.encode()) < TWO_MB
    assert f"Not shown: {1000 - html.count('<article')} more findings." in html
    assert "Not shown: this finding's graph." in html


def test_narrow_window_needs_no_sideways_scrolling(visit):
    page = visit(to_html(full_of("long_name" * 50, 2)), viewport={"width": 380, "height": 700})
    boxes(page, ".node")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_clean_report_says_so_and_what_went_unobserved(visit):
    page = visit(to_html(Report(program="train.py", steps=3, unobserved=("a thread",))))
    assert page.title() == "gradsan: no findings in train.py"
    expect(page.locator(".closing")).to_contain_text("3 steps, no findings. Some of the run was")
    expect(page.locator(".unobserved")).to_have_text("Not observed a thread")
    expect(page.locator(".clean")).to_have_count(0)


def test_tree_opens_down_to_the_odd_parameter_and_folds_the_rest(visit):
    page = visit(to_html(adapters()))
    assert page.title() == "gradsan: no findings, 1 parameter not training in train.py"
    expect(page.locator(".clean")).to_have_count(0)
    expect(page.locator(".closing code")).to_have_text(
        "gradsan why 'model.layers.17.adapter.weight' train.py"
    )
    expect(page.locator(".module:visible")).to_have_text(
        [
            "Module",
            "model.layers",
            "{0-16,18-23}",
            "base.weight",
            "adapter.weight",
            "block by block",
            "17",
            "base.weight",
            "adapter.weight",
        ]
    )
    odd = page.locator("div.row.not-updated")
    expect(odd.locator(".state, .reason")).to_have_text(
        ["not-updated", "seen since step 10: its rate is 0"]
    )
    states = page.locator(".tree summary").first.locator(".state").all()
    assert len({colour(state, "backgroundColor") for state in states}) == 3
    page.locator(".blocks summary").press("Enter")
    expect(page.locator(".blocks div.row:visible")).to_have_count(23)
    expect(page.locator(".terms tr")).to_have_text(
        [
            "Trainable parameters task penalty",
            "model.layers.{0-1}.*reachescut",
            "model.layers.{2-23}.*reachesindependent",
        ]
    )


def test_charts_have_a_log_scale_and_end_with_the_last_look(visit):
    page = visit(to_html(adapters()))
    falling = page.locator("div.row.trained polyline").first
    assert falling.get_attribute("points").split()[1:] == ["0.0,0", "50.0,40", "100.0,80"]
    stopped = page.locator("div.row.not-updated polyline").last
    assert stopped.get_attribute("points").split()[1:] == ["0.0,40", "50.0,100"]


def test_chart_of_tensors_that_are_looked_at_in_different_steps_is_level():
    often = Parameter("m.a", "not-updated", history=tuple(Look(i, 0.01) for i in (1, 2, 3)))
    seldom = Parameter("m.b", "trained", history=(Look(1, 1.0), Look(3, 1.0)))
    assert spark([often, seldom], "gradient_norm", 3).line == "0.0,0 0.0,0 50.0,0 100.0,0"


def test_tree_that_is_thinned_keeps_the_odd_parameter():
    parameters = [Parameter(f"table.key{i}", "trained") for i in range(5000)]
    parameters[4000] = Parameter("table.key4000", "no-gradient")
    html = to_html(Report(parameters=tuple(parameters)))
    assert ">key4000<" in html
    assert "Not shown: 4,936 more parameters." in html


def test_fragment_has_the_closing_line_unless_it_is_of_one_finding(visit):
    frames = to_fragment(adapters()) + to_fragment(Report(REPORT.findings[:1], "notebook"))
    whole, single = visit(f"<!doctype html><meta charset=utf-8>{frames}").frames[1:]
    expect(whole.locator(".closing code")).to_contain_text("%gradsan why model.layers.17.")
    expect(whole.locator(".tree")).to_be_visible()
    expect(single.locator("main > *")).to_have_class(["card finding error"])


def test_long_path_keeps_its_file_name(visit):
    place = Location("/very/long/way/to/the/models/modeling_a_long_architecture.py", 1234)
    page = visit(to_html(with_graph([GraphGroup(0, "Add", place)], [])))
    expect(page.locator(".node .head")).to_have_text("…/modeling_a_long_architecture.py:1234")


def test_partial_report_is_no_all_clear(visit):
    page = visit(to_html(Report(program="train.py", complete=False)))
    assert page.title() == "gradsan: partial, no findings so far in train.py"
    expect(page.locator("main")).to_contain_text("This report is partial")
    expect(page.locator(".clean")).to_have_count(0)


def test_page_is_readable_without_scripts(visit):
    page = visit(to_html(REPORT), java_script_enabled=False)
    expect(page.locator("mark.cause").first).to_be_visible()
    nodes = [node.bounding_box() for node in page.locator(".node").all()]
    assert len({(box["x"], box["y"]) for box in nodes}) == 4


def test_fragments_take_their_own_heights_once_shown(visit):
    frames = to_fragment(REPORT) + to_fragment(Report())
    page = visit(f"<!doctype html><meta charset=utf-8><div hidden>{frames}</div>")
    page.evaluate("document.querySelector('div').hidden = false")
    nodes = boxes(page.frames[1], ".node")
    assert not any(overlap(a, b) for a, b in itertools.combinations(nodes, 2))
    for element, frame in zip(page.locator("iframe").all(), page.frames[1:], strict=True):
        element.scroll_into_view_if_needed()
        height = frame.evaluate("Math.ceil(document.body.getBoundingClientRect().height)")
        expect(element).to_have_css("height", f"{height}px")
    page.frames[1].locator(".node.leaf").click()
    expect(page.frames[1].locator(".detail")).to_contain_text("fit.py:5")


def test_report_of_a_real_run(visit, tmp_path):
    program = rule_page("stale-graph").blocks("python")[0]
    harness.watched(tmp_path, program, "--report", "found.html")
    page = visit((tmp_path / "found.html").read_text(encoding="utf-8"))
    expect(page.locator(".at-cause pre")).to_contain_text("frames[:] = depth.exp()")
    page.locator(".node.marked").first.click()
    expect(page.locator(".detail pre")).to_contain_text("frames[:] = depth.exp()")


def test_clean_run_shows_its_model_and_what_was_checked(visit, tmp_path):
    program = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
        model[0].requires_grad_(False)
        optimizer = torch.optim.SGD(model[1].parameters(), lr=0.1)
        for _ in range(10):
            optimizer.zero_grad()
            model(torch.randn(4, 2)).square().mean().backward()
            optimizer.step()
    """
    (tmp_path / "pyproject.toml").write_text('[tool.gradsan]\nignore = ["slice-fill"]\n')
    harness.watched(tmp_path, program, "--report", "found.html")
    page = visit((tmp_path / "found.html").read_text(encoding="utf-8"))
    expect(page.locator(".clean")).to_have_text(
        "10 steps, no findings. 2 of 4 parameters trained, 2 frozen (model.0.*)."
    )
    expect(page.locator("div.row .state")).to_have_text(["frozen"] * 2 + ["trained"] * 2)
    expect(page.locator("div.row.trained svg")).to_have_count(4)
    expect(page.locator(".checked")).to_contain_text("stale-graph")
    expect(page.locator(".checked")).not_to_contain_text("slice-fill")

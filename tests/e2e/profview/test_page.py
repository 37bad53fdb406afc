"""The page in Chromium, and the text exports in speedscope."""

import base64
import json
import os
import shutil
from collections import Counter

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.support.select import Select

from harness import BUILD, profview, run, wait_until
from view_files import (EVENT, HOSTILE, MS, SWITCHES, UTC, VITAL, WAITS, generate, listed, note,
                        notes, sample, steady, stream, thread, view, write, write_hostile)

pytestmark = pytest.mark.plain_only

SPEEDSCOPE = "speedscope@1.25.0"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "disable-dev-shm-usage", "window-size=1400,1600",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument("--" + flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


class Page:
    def __init__(self, browser, file, zone="UTC"):
        self.browser = browser
        path = file.path.with_suffix(".html")
        profview("html", "-o", path, file, env={**UTC, "TZ": zone})
        browser.get_log("browser")
        browser.get(path.as_uri())
        self.assert_no_errors()

    def assert_no_errors(self):
        assert self.browser.get_log("browser") == []

    def value(self, expression):
        return self.browser.execute_script("return " + expression)

    def element(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return self.element(selector).text

    def frames(self):
        return {box["name"]: box for box in self.value("flame.boxes()")}

    def drag(self, selector, *points):
        """Presses at the first point, in pixels from the top left, and lets go at the last."""
        canvas = self.element(selector)
        width, height = canvas.size["width"], canvas.size["height"]
        actions = ActionChains(self.browser, duration=0)
        for i, (x, y) in enumerate(points):
            actions.move_to_element_with_offset(canvas, x - width / 2, y - height / 2)
            if i == 0:
                actions.click_and_hold()
        actions.release().perform()


@pytest.fixture
def page(browser, tmp_path):
    web, db = thread("web", 100), thread("db", 200)
    samples = (steady(web, "main serve parse", 0, 10_000, 40)
               + steady(web, "main serve reply", 5, 10_000, 40)
               + steady(db, "main query sort_rows", 7200, 7600, cpu=1))
    waits = [sample(2300, web, "main save __x64_sys_flock_[k]", value=300 * MS),
             sample(9000, db, "main ep_poll_[k]", value=1000 * MS, flags=8)]
    vitals = notes(*(note(VITAL, 1000 * s, 1000, key="run_queue", value=s) for s in range(10)))
    page = Page(browser, write(tmp_path / "f", vitals, stream(samples), stream(waits, WAITS)))
    yield page
    page.assert_no_errors()


def test_the_flame_graph_follows_the_heat_maps_selection(page):
    assert "540 samples" in page.text("#selection")
    column = (page.element("#heat").size["width"] - 50) / 11
    page.drag("#heat", (50 + 7.5 * column, 20 + 10.5 * 3), (50 + 7.5 * column, 20 + 29.5 * 3))
    assert page.text("#selection").startswith("08:00:07.200..08:00:07.600 (400 ms)")
    frames = page.frames()
    assert frames["sort_rows"]["width"] == pytest.approx(frames["all"]["width"] * 40 / 60)
    page.element("#reset").click()
    assert "540 samples" in page.text("#selection")


def test_timelines_select_a_time_or_a_thread(page):
    assert page.value("lanes.names()") == ["web 100", "db 200"]
    page.drag("#lanes", (30, 18 * 2.5))
    assert "db 200: 400 ms in 40 samples" in page.text("#selection")
    page.drag("#lanes", (30, 18 * 1.5))
    page.drag("#lanes", (200, 27), (600, 27))
    assert "sort_rows" not in page.frames() and page.value("lanes.names()") == ["web 100"]


def test_the_flame_graph_zooms_and_searches(page):
    box = page.frames()["parse"]
    page.drag("#flame", (box["x"] + 5, box["row"] * 18 + 9))
    frames = page.frames()
    assert "reply" not in frames and frames["parse"]["width"] == frames["all"]["width"]
    page.element("#search").send_keys("SORT")
    assert page.text("#matched") == "7.4% matched"


def test_findings_lead_to_their_stacks_on_and_off_the_cpu(page):
    change, stall = page.browser.find_elements("css selector", "#findings button")
    change.click()
    assert set(page.frames()) == {"all", "db", "main", "query", "sort_rows"}
    stall.click()
    assert "300 ms in 1 wait" in page.text("#selection") and "save" in page.frames()
    page.element("#reset").click()
    Select(page.element("#mode")).select_by_value("waits")
    assert "1.3 s in 2 waits" in page.text("#selection")


def test_switches_give_a_lane_to_a_thread_that_was_never_sampled(browser, tmp_path):
    brief = thread("brief", 7)
    switches = [sample(1, brief, ""), sample(900, brief, "", flags=1)]
    page = Page(browser, write(tmp_path / "f", stream(switches, SWITCHES)))
    assert page.value("lanes.names()") == ["brief 7"]
    assert page.value("[...byId('lanes').getContext('2d').getImageData(220, 27, 1, 1).data]") == [
        0xe0, 0x70, 0x0f, 255]


def test_an_untimed_event_gets_no_timeline(browser, tmp_path):
    faults = stream(steady(thread("web"), "main f", 0, 50, value=2), EVENT, "faults", untimed=1)
    page = Page(browser, write(tmp_path / "f", faults))
    assert not page.element("#heat").is_displayed()
    assert page.text("#selection") == "untimed, all threads: 10 events in 5 samples"


def test_hostile_names_stay_text_and_nothing_is_fetched(browser, tmp_path):
    page = Page(browser, write_hostile(tmp_path / "f"))
    page.drag("#flame", (20, 18 * 4.5))
    assert HOSTILE[3] in page.text("#reason") and HOSTILE[3] in page.frames()
    assert HOSTILE[3] in page.text("#findings")
    assert page.value("[document.images.length, document.scripts.length]") == [0, 2]
    assert page.value("performance.getEntriesByType('resource')") == []
    page.assert_no_errors()


def test_a_page_holds_all_of_fifteen_minutes(browser, tmp_path):
    page = Page(browser, generate(tmp_path / "f", "--samples", 2 * 99 * 900))
    assert "(15 min 0 s)" in page.text("#selection") and "178200 samples" in page.text("#selection")


@pytest.fixture(scope="module")
def speedscope():
    page = BUILD / "npm/node_modules/speedscope/dist/release/index.html"
    if not page.exists():
        if not shutil.which("npm"):
            pytest.skip("speedscope comes from npm, which is not installed")
        run("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix",
            BUILD / "npm", SPEEDSCOPE)
    return page


def read_in_speedscope(browser, speedscope, text, folder):
    """Loads TEXT as its command line does, and returns what it saves on Ctrl-S."""
    loader = folder / "load.js"
    loader.write_text(f"speedscope.loadFileFromBase64('profile', "
                      f"'{base64.b64encode(text.encode()).decode()}')")
    browser.get("about:blank")
    browser.get(f"{speedscope.as_uri()}#localProfilePath={loader}")
    browser.execute_script("""
        URL.createObjectURL = (blob) => (blob.text().then((text) => (window.saved = text)), "");
        HTMLAnchorElement.prototype.click = () => {};""")
    return json.loads(wait_until(lambda: browser.execute_script("""
        dispatchEvent(new KeyboardEvent("keydown", {key: "s", ctrlKey: true}));
        return window.saved;""")))


def test_speedscope_reads_folded_stacks_and_script(browser, speedscope, tmp_path):
    file = write_hostile(tmp_path / "f")
    expected = Counter((len(each["stack"]), each["stack"][-1]) for each in file.samples())

    def leaves(command, weigh, extra_frames):
        saved = read_in_speedscope(browser, speedscope, view(command, file), tmp_path)
        names, read = [frame["name"] for frame in saved["shared"]["frames"]], Counter()
        for profile in saved["profiles"]:
            depth, events = -extra_frames, profile["events"]
            for event, after in zip(events, events[1:]):
                depth += 1 if event["type"] == "O" else -1
                if event["type"] + after["type"] == "OC":
                    read[depth, names[event["frame"]]] += weigh(after["at"] - event["at"])
        return read

    assert leaves("export", lambda weight: weight, 1) == expected
    assert leaves("script", lambda weight: 1, 0) == expected


def test_unrecorded_time_is_shown_as_such(browser, tmp_path):
    file = write(tmp_path / "f", stream(steady(thread("web"), "main", 6000, 10_000)),
                 events=[listed("cpu-clock", (6000, 10_000))])
    page = Page(browser, file)
    assert "cpu-clock 08:00:00.000..08:00:06.000 (6.0 s): not recorded" in page.text("#problems")
    assert "Nothing stands out" in page.text("#findings")
    assert "40% recorded" in page.text("#selection")
    ActionChains(browser).move_to_element(page.element("#heat")).perform()
    assert page.text("#tip").endswith(": not recorded")
    page.value("select({start: 1e6, end: 2e6})")
    assert "not recorded" in page.text("#selection")
    page.assert_no_errors()


def test_times_follow_a_change_of_the_clocks(browser, tmp_path):
    file = write(tmp_path / "f", stream(steady(thread("web"), "main", 0, 10_000)))
    page = Page(browser, file, zone="WINTER0SUMMER,J1,J15/9:00:05")
    assert "09:00:00.000+01:00..08:00:10.000+00:00" in page.text("#selection")


def test_who_ran_over_a_budget_is_one_line_of_text(browser, tmp_path):
    page = Page(browser, write_hostile(tmp_path / "f"))
    (line,) = [line for line in page.text("#problems").split("\n") if "Budget" in line]
    assert line.startswith(f"Budget exceeded by {HOSTILE[3]}") and line.endswith("and 11 more.")

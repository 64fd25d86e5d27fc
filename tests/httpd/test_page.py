"""The HTML of /tpool-status, as text and in a headless Chromium."""
import html
import re
import shutil
import subprocess

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from rig import Httpd, wait_until
from sites import pool, use

ADMIN = "<Location /tpool-status>\nTPoolStatusAdmin On\n</Location>"
MARKUP = "<img src=x onerror=alert(1)>\"'{{nonce}}&lt;"

# No name resolves, so Chromium reaches nothing but the test's server.
SWITCHES = """--headless=new --no-sandbox --disable-gpu --disable-dev-shm-usage
    --disable-background-networking --disable-component-update --disable-sync
    --disable-extensions --no-first-run --no-pings --no-proxy-server
    --window-size=1280,700""".split() + [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        for switch in SWITCHES:
            options.add_argument(switch)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(service=Service(shutil.which("chromedriver")),
                         options=options)

    def visit(self, site, query="", scripts=True):
        self.execute_cdp_cmd("Emulation.setScriptExecutionDisabled",
                             {"value": not scripts})
        self.get_log("browser")
        self.get(f"http://127.0.0.1:{site.port}/tpool-status{query}")

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """In one step, so that no refresh comes between."""
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".map(node => node.innerText.trim())", selector)

    def wait_text(self, selector, text):
        wait_until(lambda: text in " ".join(self.texts(selector)),
                   lambda: f"{text!r} in {self.texts(selector)}")

    def fill(self, selector, text):
        field = self.one(selector)
        field.clear()
        field.send_keys(text)
        return field

    def press(self, action):
        self.one(f"#pool-p .settings [value={action}]").click()


@pytest.fixture(scope="module")
def chromium():
    with Browser() as running:
        yield running


@pytest.fixture
def browser(chromium):
    """A page left open would poll a port that another test may take."""
    yield chromium
    chromium.get("about:blank")


def cards(site, query=""):
    return re.findall(r'data-pool="(.*?)"',
                      site.get("/tpool-status" + query).text)


def test_page_follows_the_load_and_changes_a_pool(serve, backend, browser):
    site = serve(pool("calm"), pool(threads=2, queue=3), use("calm", "/free/"),
                 ADMIN)
    site.occupy(2)
    site.enqueue("/p/app/?gate=g")
    wait_until(lambda: any(
        second["queued"] for second in site.get(
            "/tpool-status?json&history").json()["pools"][1]["history"]))
    browser.visit(site)
    assert browser.texts("article h2") == ["p", "calm"]
    assert browser.texts("article .verdict") == ["queueing", "healthy"]
    assert browser.execute_script(
        "return Chart.getChart(document.querySelector('canvas'))"
        ".data.datasets.map(series => series.data.at(-1).y)") == [2, 2]

    # The other pool becomes the graver one while a form is being typed in.
    threads = "#pool-p .settings [name=TPoolMaxThreads]"
    field = browser.fill(threads, "many")
    place = "return arguments[0].getBoundingClientRect().top"
    before = browser.execute_script(place, field)
    site.flood(10, "/free/?gate=g")
    site.wait_pool("calm", rejected=1)
    browser.wait_text("#pool-calm .outcomes", "full\t1")
    assert browser.texts("article h2") == ["p", "calm"]
    assert browser.switch_to.active_element == field
    assert field.get_property("value") == "many"
    assert browser.execute_script(place, field) == pytest.approx(before, abs=2)
    assert browser.get_log("browser") == []

    browser.press("set")
    browser.wait_text("#pool-p output", "Failed: TPoolMaxThreads")
    browser.fill(threads, "5")
    browser.press("set")
    browser.wait_text("#pool-p .settings .tag", "file: 2")
    site.wait_pool("p", max_threads=5, active=3, queued=0)
    browser.wait_text("#overview .tag", "changed")
    for action, state in [("pause", "paused"), ("drain", "draining"),
                          ("resume", "open")]:
        browser.press(action)
        site.wait_pool("p", state=state)
        wait_until(lambda: browser.texts(f"#pool-p [value={action}]:disabled"))
    browser.press("reset")
    wait_until(lambda: field.get_property("value") == "2")

    backend.open("g")
    site.hang_up()
    site.stop()
    browser.wait_text("#stale", "Refreshing failed")


def test_advice_is_shown_and_one_press_applies_it(serve, browser):
    site = serve(pool(threads=500), ADMIN)
    wait_until(lambda: site.get("/p/app/?delay=0.01").status == 200
               and "<pre" in site.get("/tpool-status").text)
    browser.visit(site, scripts=False)
    threads, queue = map(int, re.fullmatch(
        r"TPoolMaxThreads (\d+)\nTPoolQueueSize (\d+)",
        browser.one(".advice pre").text).groups())
    assert threads < 500
    browser.one(".advice button").click()
    site.wait_pool("p", max_threads=threads, queue_size=queue)


def test_tables_and_forms_work_without_javascript(serve, browser):
    site = serve(pool(threads=2), ADMIN)
    site.occupy(1, "/p/app/slow?gate=g")
    browser.visit(site, "?pool=p", scripts=False)
    assert not browser.one("canvas").is_displayed()
    assert browser.one(".request").text == "GET localhost/p/app/slow"
    browser.fill(".settings [name=TPoolQueueSize]", "11")
    browser.press("set")
    browser.wait_text(".settings .tag", "file: 8")
    assert site.pool("p")["queue_size"] == 11


def test_markup_from_a_client_shows_as_text(serve, backend, browser):
    site = serve(pool(threads=2), "HttpProtocolOptions Unsafe")
    path = "".join(f"%{byte:02x}" for byte in MARKUP.encode())
    site.occupy(1, f"/p/app/{path}?gate=g")
    browser.visit(site)
    assert browser.texts(".request") == [f"GET localhost/p/app/{MARKUP}"]
    assert browser.execute_script(
        "return document.querySelector('.request').title").endswith(MARKUP)
    site.connect().send("/p/app/?gate=g", headers={"Host": "<b>\"x"})
    browser.wait_text(".request", "GET <b>\"x/p/app/")
    assert browser.texts("img, .request b") == []


def test_troubled_pools_come_first_and_few_get_cards(serve):
    site = serve(*(pool(f"n{i}") for i in range(199)), pool(queue=0))
    site.occupy()
    site.wait_pool("p", active=1)
    assert site.get("/p/file").status == 503
    page = site.get("/tpool-status").text
    rows = re.findall(r'<th scope="row"><a href="\?pool=(.*?)"', page)
    assert rows == ["p"] + [f"n{i}" for i in range(199)]
    assert cards(site) == rows[:4]
    assert cards(site, "?pool=n150") == ["n150"]
    assert cards(site, "?cards=n7,gone,p") == ["n7", "p"]
    assert cards(site, "?cards=" + ",".join(rows[9:99])) == rows[9:13]
    assert "<button" not in page


def test_page_allows_only_its_own_cacheable_assets(serve):
    site = serve(pool())
    page = site.get("/tpool-status")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy
    assets = re.findall(r'"(\?asset=.*?)"', page.text)
    assert len(assets) == 3
    for target in assets:
        asset = site.get("/tpool-status" + html.unescape(target))
        assert asset.status == 200
        assert "immutable" in asset.headers["cache-control"]
    other = site.get("/tpool-status?asset=page.js&version=0")
    assert other.headers["cache-control"] == "no-store"
    assert site.get("/tpool-status?asset=page.html").status == 404


@pytest.mark.parametrize("config, heading", [
    ("", "Every pool is healthy"), (ADMIN, "Every pool is healthy"),
    (None, "No pools yet")], ids=["plain", "admin", "empty"])
def test_page_is_valid_html(servers, config, heading):
    text = "" if config is None else pool() + config
    page = servers.enter_context(Httpd(text)).get("/tpool-status").text
    assert heading in page and "{{" not in page
    tidy = subprocess.run(
        ["tidy", "-quiet", "-errors", "--drop-empty-elements", "no"],
        input=page, text=True, capture_output=True)
    assert (tidy.returncode, tidy.stderr) == (0, "")

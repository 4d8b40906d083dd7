"""The report as a file in real browsers."""

import os
import re
import shutil

import pytest
from helpers import NASTY, SIGNALS
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

import qlda_jax


def chromium(driver):
    options = webdriver.ChromeOptions()
    for argument in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(f"--{argument}")
    options.enable_bidi = True
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def firefox(driver):
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


DRIVERS = {chromium: "chromedriver", firefox: "geckodriver"}


@pytest.fixture(scope="module", params=DRIVERS)
def browser(request):
    if not (driver := shutil.which(name := DRIVERS[request.param])):
        (pytest.fail if os.getenv("REQUIRE_BROWSERS") else pytest.skip)(f"needs {name} on the PATH")
    with request.param(driver) as started:
        yield started


def visit(browser, run, width):
    size = {"width": width, "height": 800}
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=size)
    browser.get((run / "report.html").as_uri())
    assert browser.execute_script("return innerWidth") == width
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script("return [...document.images].every((x) => x.naturalWidth)")


def visible(browser, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter((x) => x.checkVisibility())"
    )
    return browser.execute_script(script, selector)


def showing(browser):
    return [one.get_attribute("aria-label") for one in visible(browser, ".episode, .step")]


def target(browser):
    [element] = visible(browser, ":target")
    assert (
        -1
        <= browser.execute_script("return arguments[0].getBoundingClientRect().top", element)
        < 800
    )
    return element


@pytest.mark.parametrize("width", [360, 1280])
def test_an_episode_is_read_to_its_end_by_mouse_and_by_keyboard(browser, signal_run, width):
    visit(browser, signal_run, width)
    assert showing(browser) == ["Play 1", "Step 1"]
    visible(browser, ".tabs button")[1].click()
    for name, step in (("next", 2), ("next", 3), ("previous", 2)):
        visible(browser, f".{name}")[0].click()
        assert showing(browser) == ["Play 2", f"Step {step}"]
    webdriver.ActionChains(browser).send_keys(Keys.TAB, *[Keys.ENTER] * 5).perform()
    assert showing(browser) == ["Play 2", "End"]
    assert re.search("home and dry|You are lost", visible(browser, ".step")[0].text)
    visible(browser, ".timeline button")[2].click()
    keys = webdriver.ActionChains(browser).send_keys(Keys.HOME, Keys.ARROW_LEFT, Keys.ARROW_RIGHT)
    keys.key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
    assert showing(browser) == ["Play 2", "Step 2"]
    webdriver.ActionChains(browser).send_keys(Keys.HOME).perform()
    assert showing(browser) == ["Play 1", "Step 1"]


@pytest.mark.parametrize("width", [360, 1280])
def test_the_route_findings_episodes_and_topics_lead_to_one_another(browser, signal_run, width):
    visit(browser, signal_run, width)
    assert all(text in visible(browser, ".route")[0].text for text, *_ in SIGNALS)
    visible(browser, ".route a[href='#F2']")[0].click()
    target(browser).find_element("partial link text", "See it in").click()
    assert showing(browser)[1] == "Step 4"
    target(browser).find_element("partial link text", "Finding 2").send_keys(Keys.ENTER)
    target(browser).find_element("link text", "Choice's topic").click()
    assert "Finding 2" in target(browser).text
    lost = "return [...document.links].filter((a) => !document.getElementById(a.hash.slice(1)))"
    assert browser.execute_script(lost) == []


def test_text_stays_text_and_in_its_box(browser, nasty_run):
    visit(browser, nasty_run, 360)
    shown = NASTY.replace("\x1b", "\\x1b")
    assert visible(browser, "h1")[0].text == shown
    assert shown in visible(browser, ".step .passage")[0].text
    assert browser.execute_script("return [document.scripts.length, window.hit]") == [1, None]
    spills = "return arguments[0].filter((x) => x.scrollWidth > x.clientWidth + 1).length"
    assert browser.execute_script(spills, visible(browser, ".card, .route li")) == 0
    assert not re.search(r"[-−]0(\.0+)?(?![\d.])", visible(browser, "body")[0].text)


def test_a_wide_table_scrolls_on_a_phone(browser, tmp_path):
    qlda_jax.fit("synthetic_support", tmp_path, num_replays=1)
    visit(browser, qlda_jax.report(tmp_path).parent, 300)
    [box] = visible(browser, ".scroll:has(table)")
    assert browser.execute_script(
        "arguments[0].scrollLeft = 999; return arguments[0].scrollLeft", box
    )


@pytest.mark.parametrize("browser", [chromium], indirect=True)  # Only it can pretend.
def test_the_page_is_dark_at_night_and_whole_and_light_on_paper(browser, signal_run):
    def paper(media):
        dark = [{"name": "prefers-color-scheme", "value": "dark" if media else ""}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": dark})
        color = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", color)[0]), len(showing(browser))

    visit(browser, signal_run, 800)
    assert [paper("screen"), paper("print"), paper("")] == [(20, 2), (255, 6), (255, 2)]

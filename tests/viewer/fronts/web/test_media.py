"""Players, clouds, masks, images in cells and Markdown, in real browsers."""

import io
import re
import wave

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

import plotcast
from plotcast.viewer.drawing.colours import class_colour
from plotcast.viewer.drawing.painter import to_bytes
from tests.support import wait_until
from tests.viewer.fronts.web.pages import (
    BLUE,
    GREEN,
    RED,
    area_of,
    in_both_browsers,
    panel,
    pixels,
    point_at,
    saved,
    says,
    view_of,
)


def clip(*colours):
    return np.array([np.full((8, 8, 3), colour, np.uint8) for colour in colours])


@in_both_browsers
def test_a_video_plays_pauses_and_scrubs(pub, page):
    pub.video("v", clip(RED, GREEN, BLUE), 0, fps=3)
    video = panel(page, "v")
    screen, position = video.locator(".screen"), video.get_by_role("slider")
    video.get_by_label("Play v").click()
    # The clip loops once a second. `expect` polls in step with that, and may never see a frame.
    wait_until(lambda: position.input_value() == "2")
    video.get_by_label("Pause v").click()
    position.fill("1")
    wait_until(lambda: area_of(screen, GREEN) > 20_000)
    webp = page.request.get(video.get_by_label("Save as WEBP").get_attribute("href")).body()
    with PIL.Image.open(io.BytesIO(webp)) as file:
        assert (file.n_frames, file.convert("RGB").getpixel((0, 0))) == (3, RED)

    pub.video("v", clip(BLUE, BLUE), 7, fps=3)
    expect(video.locator(".player span")).to_have_text("step 0 · 2 / 3")
    assert area_of(screen, GREEN) > 20_000
    video.get_by_label("Play v").click()
    expect(position).to_have_attribute("max", "1")
    video.get_by_label("Close the player of v").click()
    expect(screen).to_be_hidden()


def test_a_sound_plays_from_where_it_is_put(pub, page):
    pub.audio("a", np.tile([[0.5, np.nan], [2, -1]], (240_000, 1)), rate=8000)
    audio = panel(page, "a")
    audio.get_by_role("slider").fill("30000")
    expect(audio.locator(".playhead")).to_be_visible()
    audio.get_by_label("Play a").click()
    wait_until(lambda: 30.1 < audio.locator("audio").evaluate("audio => audio.currentTime") < 60)
    audio.get_by_label("Pause a").click()
    assert audio.locator("audio").evaluate("audio => audio.paused")
    with wave.open(str(saved(page, audio.get_by_label("Save as WAV")))) as file:
        assert file.getparams()[:4] == (2, 2, 8000, 480_000)
        assert np.frombuffer(file.readframes(2), "<i2").tolist() == [16384, 0, 32767, -32768]


@in_both_browsers
def test_the_page_turns_a_cloud_by_itself_and_the_viewer_then_agrees(pub, page):
    random = np.random.default_rng(0)
    corners = random.integers(3, size=100_000)
    points = np.eye(3)[corners] + random.normal(0, 0.05, (100_000, 3))
    pub.points("p", points, labels=[f"<b>{each}" for each in corners])
    cloud = panel(page, "p")
    says(cloud, "100,000 points")
    with page.expect_request_finished(lambda request: request.url.endswith("/dots")):
        point_at(page, cloud)
    before = pixels(cloud)
    page.mouse.down()
    wait_until(lambda: point_at(page, cloud, 0.7, 0.7) or cloud.locator(".cloud").is_visible())
    during = pixels(cloud)
    page.mouse.up()
    expect(cloud.locator(".cloud")).to_be_hidden()
    wait_until(lambda: view_of(page).get("cameras"))

    def coloured(picture):
        return np.ptp(picture[60:], axis=2) > 50

    assert (coloured(during) != coloured(before)).sum() > 2000
    page.mouse.move(0, 0)
    wait_until(lambda: (coloured(during) != coloured(pixels(cloud))).sum() < 1000)
    rows, columns = np.nonzero(coloured(during))
    middle, box = len(rows) // 2, cloud.bounding_box()
    page.mouse.move(box["x"] + int(columns[middle]), box["y"] + 60 + int(rows[middle]))
    expect(cloud.locator(".reading > b")).to_contain_text("<b>")


def test_layers_classes_opacity_and_threshold_are_chosen_and_kept_in_the_address(pub, page, visit):
    mask, names = np.tile([1, 1, 2, 2], (4, 1)), ["", "cat", "<i>dog"]
    boxes = {"found": {"boxes": [[0, 0, 3, 3]], "labels": [1], "scores": [0.4]}}
    pub.image("x", np.zeros((4, 4), np.uint8), masks={"truth": mask}, boxes=boxes, classes=names)
    panel(page, "x").press("Enter")
    stage, cat, dog = panel(page, "x", "#stage"), *(to_bytes(class_colour(n))[:3] for n in (1, 2))
    page.get_by_label("Opacity").fill("1")
    wait_until(lambda: area_of(stage, dog) > 50_000)
    page.get_by_label("<i>dog").uncheck()
    page.get_by_label("Least score").fill("0.5")
    says(stage, "1 hidden, 1 below 0.5")
    assert area_of(stage, dog) == 0 < area_of(stage, cat)
    page.get_by_label("truth").uncheck()
    wait_until(lambda: area_of(stage, cat) < 2000)
    wait_until(lambda: len(view_of(page).get("overlays", {}).get("x", ())) == 4)
    expect(visit(page.url).get_by_label("truth")).not_to_be_checked()
    page.get_by_role("button", name="Reset", exact=True).click()
    expect(page.get_by_label("truth")).to_be_checked()


def test_a_table_has_its_images_and_its_earlier_steps(pub, page):
    for step, colour in enumerate((RED, GREEN)):
        pub.table("t", {"image": clip(colour), "answer": [f"a long answer {step} " * 30]}, step)
        table = panel(page, "t")
        wait_until(lambda table=table, colour=colour: area_of(table, colour) > 3000)
    assert table.locator(".rows").evaluate("rows => rows.scrollWidth <= rows.clientWidth")
    table.press("Enter")
    page.get_by_label("Over time").check()
    expect(panel(page, "t", "#stage").locator("tbody td.number")).to_have_text(["0", "1"])


@in_both_browsers
def test_markdown_is_shown_and_nothing_in_it_takes_effect(pub, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    source = (
        "| a |\n|---|\n| **b** |\n\n```\nx < y\n```\n<script>window.hit = 1</script>"
        "<img src=x onerror='window.hit = 1'> ![i](http://127.0.0.1:9/i.png) "
        "[bad](javascript:window.hit=1) [near](/save) [good](https://example.org/)"
    )
    pub.text("t", source, markdown=True)
    entry = panel(page, "t").locator(".markdown")
    expect(entry.locator("td strong")).to_have_text("b")
    expect(entry.locator("pre")).to_have_text("x < y")
    expect(entry).to_contain_text("<script>window.hit = 1</script>")
    expect(entry.locator("a")).to_have_text(["good"])
    assert (entry.locator("img, script").count(), page.evaluate("window.hit")) == (0, None)
    assert not [url for url in asked if ".png" in url or url.endswith("/x")]


def test_media_need_the_token(pub, page, viewer):
    pub.audio("a", [0.0])
    address = panel(page, "a").get_by_label("Save as WAV").get_attribute("href")
    token = viewer.url.rpartition("=")[2]
    tried = (address, address.replace(token, "0" * 32), address.replace("/wav", "/frames"))
    assert [page.request.get(each).status for each in tried] == [200, 403, 404]


@pytest.mark.parametrize("kind", ["video", "audio"])
def test_a_clip_never_plays_under_another_runs_name(serve, visit, kind):
    for name, colour, seconds in (("first", RED, 60), ("second", GREEN, 90)):
        with plotcast.Publisher(name) as pub:
            pub.video("video", clip(*[colour] * seconds), fps=1)
            pub.audio("audio", np.zeros(8000 * seconds), rate=8000)
    page = visit(serve().url)
    shown = panel(page, kind)
    expect(shown.locator(".player")).to_have_count(2)
    for name, colour, seconds in (("first", RED, 60), ("second", GREEN, 90)):
        page.keyboard.press("u")
        expect(shown.locator(".player")).to_have_count(1)
        expect(shown.locator(".player span")).to_contain_text(f"/ {seconds}")
        expect(shown.locator(".player a")).to_have_attribute("download", re.compile(name))
        shown.get_by_label(f"Play {kind}").click()
        if kind == "video":
            wait_until(lambda colour=colour: area_of(shown.locator(".screen"), colour) > 20_000)
        else:
            expect(shown.locator("audio")).to_have_js_property("duration", seconds)


def test_a_paused_video_follows_the_slider_and_saves_what_it_shows(pub, page):
    def saved_colour():
        address = video.get_by_label("Save as WEBP").get_attribute("href")
        with PIL.Image.open(io.BytesIO(page.request.get(address).body())) as file:
            return file.convert("RGB").getpixel((0, 0))

    pub.video("v", clip(RED, RED, BLUE), 0)
    assert pub.flush(30)
    pub.video("v", clip(GREEN, GREEN, BLUE), 1)
    says(panel(page, "v"), "step 1")
    panel(page, "v").press("Enter")
    video = panel(page, "v", "#stage")
    video.get_by_role("slider").fill("1")
    wait_until(lambda: area_of(video.locator(".screen"), GREEN) > 20_000)
    pub.video("v", clip(BLUE, BLUE, RED), 2)
    expect(video.locator(".player span")).to_have_text("step 1 · 2 / 3")
    assert saved_colour() == GREEN
    expect(page.get_by_role("slider", name="Frame")).to_have_attribute("max", "2")
    page.get_by_role("slider", name="Frame").fill("0")
    expect(video.locator(".player span")).to_have_text("2 / 3")
    wait_until(lambda: area_of(video.locator(".screen"), RED) > 20_000)
    assert saved_colour() == RED

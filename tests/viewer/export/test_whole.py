"""Saved tables and text are whole, or say that they are not."""

import contextlib
import io
import re
from html.parser import HTMLParser

import PIL.Image
import pypdf
import pytest

import plotcast
from plotcast.viewer.export.documents import write_pdf, write_png
from plotcast.viewer.export.report import write_report


def pdf_pages(panels):
    document = io.BytesIO(b"".join(write_pdf(panels, panels.keys[:1])))
    return [page.extract_text() for page in pypdf.PdfReader(document).pages]


@pytest.mark.slow
def test_a_wide_table_keeps_every_column_and_word(pub, panels):
    words = [f"word{n}" for n in range(200)]
    pub.table("t", [{"long": " ".join(words)} | {f"column{n}": n for n in range(40)}])
    (text,) = pdf_pages(panels())
    assert re.findall(r"word\d+", text) == words
    assert re.findall(r"column(\d+)", text) == [str(n) for n in range(40)]
    with PIL.Image.open(io.BytesIO(b"".join(write_png(panels(), panels().keys[0])))) as picture:
        assert picture.width > 2 * 40 * 60


def test_text_goes_on_over_pages_newest_first(pub, panels):
    for number in range(60):
        pub.text("t", f"entry{number}")
    pages = pdf_pages(panels())
    assert re.findall(r"entry(\d+)", "\n".join(pages)) == [str(n) for n in reversed(range(60))]
    assert (len(pages), bool(re.search("rows 26.50 of 60", pages[1]))) == (3, True)


def test_past_the_limit_each_page_says_so(monkeypatch, pub, panels):
    monkeypatch.setattr("plotcast.viewer.export.documents._MOST_PAGES", 2)
    pub.table("t", [{"n": n} for n in range(101)])
    pages = pdf_pages(panels())
    assert ["too long to save whole" in each for each in pages] == [True, True]
    assert re.search("rows 51.100 of 101", pages[1])  # Before matplotlib 3.11, a dash is no text.


def test_the_report_has_runs_configs_findings_and_whole_tables_as_text(panels):
    markup = "<script>x</script>"
    for lr in (0.1, 0.25):
        with (
            contextlib.suppress(KeyError),
            plotcast.Publisher(markup, config={"lr": lr, "same": markup}) as pub,
        ):
            pub.scalar("val/acc", lr * 2)
            pub.table("t", [{markup: f"row{n}"} for n in range(500)])
            raise KeyError(markup)
    parser, texts, tags = HTMLParser(), [], set()
    parser.handle_data, parser.handle_starttag = texts.append, lambda tag, _: tags.add(tag)
    parser.feed(b"".join(write_report(panels())).decode())
    assert "script" not in tags
    assert f"|{pub.id}|failed|0.5|0.25|" in "|".join(texts)
    assert f"|same|{markup}|" in "|".join(texts)
    assert sum(f"with KeyError: '{markup}'" in each for each in texts) == 2
    assert "row499" in texts

"""Names stay readable and apart: when they are cut, and in any script."""

import re

import numpy as np
import pypdf
from hypothesis import given
from hypothesis import strategies as st

from plotcast.viewer.drawing import fonts, lettering, theme
from plotcast.viewer.drawing.shortening import Telling, cut
from plotcast.viewer.export.documents import write_pdf
from tests.support import require

FIRE, HINDI = "\U0001f525", "नमस्ते"


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["q", "k", "value"])), unique=True))
def test_names_that_differ_in_the_middle_differ_when_cut(parts):
    names = [
        f"model/encoder/blocks/{n}/self_attention/{p}_projection/weight/norm" for n, p in parts
    ]
    telling = Telling(names)
    assert len({cut(name, 24, telling.of(name)) for name in names}) == len(names)


def test_emoji_and_hindi_are_drawn_as_themselves(pub, panels, tmp_path):
    require(fonts.font_with(FIRE) and fonts.font_with(HINDI[0]), "fonts for emoji and Devanagari")
    name = f"{HINDI} {FIRE} \U0001f469\u200d\U0001f52c loss"
    assert fonts.spelled(name) == name
    pixels = lettering.bitmap(name, 26, theme.LIGHT.ink, "bold").astype(int)
    is_orange = (pixels[..., 0] > 200) & (pixels[..., 2] < 100) & (pixels[..., 3] > 200)
    assert np.count_nonzero(is_orange) > 100
    assert pixels.shape[1] == lettering.width(name, 26, "bold")
    pub.scalar(name, 1)
    (tmp_path / "x.pdf").write_bytes(b"".join(write_pdf(panels(), panels().keys[:1])))
    (page,) = pypdf.PdfReader(tmp_path / "x.pdf").pages
    assert ("loss" in page.extract_text(), "\\U" in page.extract_text()) == (True, False)
    assert len(page.images) == 2


def test_what_would_be_invisible_is_spelled_out():
    assert fonts.spelled("a\u200db\u202e\U00013000") == "a\\u200db\\u202e\\U00013000"


def test_a_number_is_shown_whole_or_not_at_all():
    random = np.random.default_rng(0)
    words = ["adam", "lr=0.0003", "128", "4096", "1e-05", "size=1,024", "0.001", "resnet"]
    for _ in range(300):
        text = " ".join(random.choice(words, 4))
        places = tuple(random.integers(len(text), size=random.integers(2)).tolist())
        shown = cut(text, int(random.integers(1, len(text))), places)
        assert set(re.findall(r"\d[\d.,e-]*", shown)) <= set(re.findall(r"\d[\d.,e-]*", text)), text

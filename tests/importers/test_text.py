import pytest

from plotcast.importers.text import decoded


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_line_in_windows_1252_garbles_no_line_in_utf_8(mark):
    data = mark + "step,loss_Δ\r\n".encode() + "# née\n".encode("cp1252") + b"1,2"
    assert decoded(data) == "step,loss_Δ\r\n# née\n1,2"

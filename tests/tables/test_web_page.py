import pytest

from byheart.errors import RequestError
from tests.tables.samples import text_of

PAGES = {
    "<style>td { width: 1.25em }</style><script>fee = 7.70</script><!-- 3 -->&pound;18.00": "£18.00",
    "$<span>12</span><b>.50</b>": "$12.50",
    "$49<sup>99</sup> <del>$60</del>": "$49⁹⁹ [struck out: $60]",
    '$<i hidden>1</i><i style="DISPLAY: none !important">2</i><i style="font-size:0">3</i>4': "$4",
    '<style>.a, #b { display: none } p { color: red }</style>$<i class="x a">1</i><i id=b>2</i>3': "$3",
    '<style>@media print { .a { display: none } }</style><i class="a">shown</i>': "shown",
    '<style>.a { display: none }</style><i class="a" style="display: inline">shown</i>': "shown",
    '<div style="max-height:0; overflow:hidden">preview</div><p style="opacity:0.5">pale': "pale",
    '<div style="font-size:0"><span style="font-size:14px">shown</span></div>': "shown",
    "<table><tr><td><p>Nuts</p><td><td><div>1</div><td>399<tr><th>Total<td>4": "Nuts\t\t1\t399\nTotal\t4",
    "<table><tr><td><table><tr><td>a<tr><td>b</table><td><table><tr><td>c<tr><td>d": "a\nb\nc\nd",
    "<ol start=3><li>Pay</ol><ul><li>$5</ul>": "3. Pay\n• $5",
    "<input type=checkbox checked>Fast <input value=Ada><input type=hidden value=7>": "[x] Fast Ada",
    "<select><option>Red<option selected>Blue</select>": "Blue",
    "<html><body>one</body></html><p>two": "one\n\ntwo",
    "": "",
}


@pytest.mark.parametrize("source", PAGES)
def test_a_page_gives_what_a_browser_shows(source):
    assert text_of(source, "a.html") == PAGES[source]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
def test_a_page_is_decoded_as_a_browser_would(encoding):
    assert text_of('<meta charset="iso-8859-1">Café €5'.encode(encoding), "a.htm") == "Café €5"


def test_a_page_that_is_nested_too_deeply_is_not_cut_short():
    with pytest.raises(RequestError, match="nested too deeply"):
        text_of("<div>" * 5000 + "Total", "a.html")

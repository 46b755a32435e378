import base64

import pytest

from byheart.errors import RequestError
from tests.tables.samples import FakeOcr, picture, saved, text_of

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
    "☒ Yes ☐ No": "[x] Yes [ ] No",
    # What stands apart does not make one number.
    '<p style="display:flex">No. 12<b>150</b> <b>300</b><b>Paid</b>': "No. 12\t150\t300 Paid",
    '<p style="display:flex"><b>$12</b><b>.50</b>': "$12.50",
    "<style>p > a { display: grid }</style><p><a><b>1</b><b>2</b></a><i>x</i>": "1\t2 x",
    '<style>* { margin: 0 } .a { margin-left: 2em }</style>1<b>2</b><b class="a">3</b>': "12\t3",
    '<link rel=stylesheet href=a.css><p class="row">-<b>1</b><b>2</b><p>3<b>4</b>': "-1\t2\n\n34",
    "<button>1</button><input value=2><input value=300>": "1\t2\t300",
    # What any rule shows again is kept.
    '<style>.a.b { display: inline } .a { display: none }</style><i class="a b">1</i><i class=a>2</i>': "1",
    r'<style>.a{display:none} @media (min-width:9em){.m\:b{display:block}}</style><p class="a m:b">1': "1",
    "<style>p i { display: block } .a { display: none }</style><p>1<i class=a>2</i>": "1",
    "<style>.wait i { display: none }</style><p class=wait>1<i>2</i>": "1\t2",
    '<p style="visibility:hidden">1<b>2</b><b style="visibility:visible">3</b>4': "3",
    "": "",
}


@pytest.mark.parametrize("source", PAGES)
def test_a_page_gives_what_a_browser_shows(source):
    assert text_of(source, "a.html") == PAGES[source]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
def test_a_page_is_decoded_as_a_browser_would(encoding):
    assert text_of('<meta charset="iso-8859-1">Café €5'.encode(encoding), "a.htm") == "Café €5"


def test_a_picture_inside_the_file_is_read_or_named_in_a_warning(caplog):
    code = base64.b64encode(saved(picture(), "BMP")).decode()
    source = f'Receipt<img src="data:image/bmp;base64,{code}">Paid'
    assert text_of(source, "a.html", FakeOcr()) == "Receipt\nseen by OCR\nPaid"
    assert "seen" not in text_of(source, "a.html") and "picture 1 of a.html is left out" in caplog.text


def test_a_long_selector_does_not_try_every_ancestor_for_each_of_its_parts():
    assert text_of(f"<style>p {'div ' * 9} b {{ float: left }}</style>{'<div>' * 99}<b>1", "a.html") == "1"


def test_a_page_that_is_nested_too_deeply_is_not_cut_short():
    with pytest.raises(RequestError, match="nested too deeply"):
        text_of("<div>" * 5000 + "Total", "a.html")

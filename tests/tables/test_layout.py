"""No row is lost as a title, a header or a footnote, and none of those becomes a row."""

import pytest

from kentron.errors import DataError
from tests.tables.test_reading import cells, read, workbook

HUNDREDS = "422,933\n569,805\n157,795\n416,130\n905,939\n559,804\n"
FRACTIONS = "0.2,0.4,0.6\n0.25,0.3,0.3\n0.8,0.7,0.65\n"
ANSWERS = "".join(f"{row}\n" for row in ["2,5,1,1,3,6", "4,4,2,6,5,5", "1,3,3,5,2,1"] * 2)
TREES = "oak,tall,dry\nelm,low,wet\noak,tall,wet\nelm,low,dry\n" * 3
PEOPLE = "Ada,1,2\nBo,3,5\nCy,8,1\nDi,4,4\n"


def names(table):
    return [column.name for column in table.columns if column.named]


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("0,1", HUNDREDS),
        ("2024,2023", HUNDREDS),
        ("2024,2022,2021", FRACTIONS),
        ("2019,2020,2021", "2100,1900,70\n15,2050,2010\n1999,4,12\n"),
        ("1,2,3,4,5,6", "0.5,1.5,3.2,4.1,5.5,6.1\n2.5,1.1,0.2,7.1,5.2,0.1\n"),
        ("400,410,420,430,440", "0.5,1.5,3.2,4.1,5.5\n2.5,1.1,0.2,7.1,5.2\n"),
        ("0,1,2,cluster,distance", "1,1,2,0,0.5\n0,2,1,0,0.25\n9,8,7,1,0.0\n"),
        ("size,100", "1,5\n2,7\n3,1\n"),
        ("id,2019", "1,5\n2,7\n3,1\n"),
        ("land,0,1", "a,55,60\nb,70,80\nc,10,30\nd,20,90\ne,35,45\n"),
        (",2019", "0,1.5\n1,2.5\n2,0.5\n"),
        (",colour", "0,red\n1,green\n2,blue\n"),
        ("tree,size,soil", TREES),
        ("oak,size,soil", TREES),
        ("name,city", "Ada,Rome\nBo,Oslo\n"),
        ("name,x,y", "Zed,,\n,,7\n" + PEOPLE),
        ("day,code", "2024-01-02,A17\n2024-03-04,A3\n"),
    ],
)
def test_a_header_is_no_row(header, body):
    table = read(f"{header}\n{body}")
    assert names(table) == list(filter(None, header.split(",")))
    assert table.height == body.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n4,5,6\n7,8,9\n10,11,12\n13,14,15\n16,17,18\n",
        "1,2,3\n1.1,2.1,2.9\n8.5,9.5,9.5\n",
        "1,2\n1.5,1.8\n5,8\n8,8\n1,0.6\n9,11\n",
        "0,1\n1,0\n0,0\n9,9\n8,9\n9,8\n",
        "0,0\n" + HUNDREDS,
        "1990,2005\n1984,1999\n2001,2012\n",
        "Oak,Tall,Dry\n" + TREES,
        "ash,tall,dry\n" + TREES,
        "oak,,\n" + TREES,
        "ash,,\n" + TREES,
        ",low,\n" + TREES,
        "Zed,,\n" + PEOPLE,
        "Zed,,7\n,3,\n" + PEOPLE,
        "Zed,None,:\n" + PEOPLE,
        PEOPLE + "Zed,,\n",
        TREES + "*ash,low,wet\n",
        "Source: web,2020\nSource: mail,2021\n" * 30,
        "2001,2002,2003\n1999,2005,1990\n2010,1980,2000\n",
        ",1\n2.5,30\n1.5,40\n",
        PEOPLE + "*Zed,1,2\nStar Wars: A New Hope,3,\n",
        PEOPLE + '"Zed\nNote: two lines",1,2\n',
        "2024-01-02,A17\n2024-03-04,A3\n2024-03-05,A90\n2024-04-01,A1\n",
    ],
)
def test_no_row_is_lost(text):
    table = read(text)
    assert (names(table), table.height) == ([], text.count("\n") - text.count('"') // 2)


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3,4,5,6\n" + ANSWERS,
        "1,2\n" + HUNDREDS,
        "0,1\n422,933\n569,805\n",
        "land,2019\na,5\nb,7\nc,1\nd,4\ne,9\n",
        "0,1\n1,50\n30,20\n70,90\n15,40\n60,75\n",
        "oak,size\n" + "oak,tall\nelm,low\n" * 9,
    ],
)
def test_a_first_row_that_could_be_either_needs_the_option(text):
    with pytest.raises(DataError, match="`header`"):
        read(text)
    assert read(text, header=False).height == read(text, header=True).height + 1 == text.count("\n")


@pytest.mark.parametrize("header", ["", "name,x,y\n"])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("Survey\n", "End\n"),
        ("Survey,,\n,,\n", ",,\nConfidential,,\n"),
        ("Results of the survey,,\n", "Counted by hand in May,,\n"),
        ("# made by us, in May\n", "Source: Statistics office, 2024\n"),
        ("", "Source: Smith, Jones, Lee, 2024\n*provisional\n\n\n"),
        ("", '"Note: over\ntwo lines",,\n'),
    ],
)
def test_titles_and_footnotes_are_no_rows(above, header, below):
    table = read(above + header + PEOPLE + below)
    assert cells(table) == cells(read(PEOPLE))
    assert "footnotes" in [notice.code for notice in table.notices]


def test_a_footnote_directly_below_a_sheet():
    rows = [["x", "y"], [1, 2], [3, 4], [5, 7]]
    assert cells(read(workbook({"A": [*rows, ["Figures are rounded"]]}))) == rows[1:]


def test_a_label_and_its_number_above_the_header_are_a_title():
    assert names(read("Year,2024,,\na,b,c,d\n1,2,3,4\n5,6,8,8\n1,1,3,1\n")) == list("abcd")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_quoted_empty_cell_is_a_gap_and_an_empty_line_is_counted(line_end):
    table = read('x\n""\n1\n\n2\n""\n\n'.replace("\n", line_end))
    assert cells(table) == [[None], [1], [2], [None]]
    assert [notice.message[:13] for notice in table.notices] == ["Skipped 1 row"]


def test_empty_rows_are_counted_at_both_ends():
    assert "Skipped 3 rows" in read(",\n1,5\n\n3,4\n,\n\n").notices[-1].message


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("3,50 €;0,20 €\n6,50 €;1,20 €\n", [[3.5, 0.2], [6.5, 1.2]]),
        ("Prices, 2024\nprice, net;n\n3,50 €;1\n6,50 €;2\n", [[3.5, 1], [6.5, 2]]),
        ("1, 2, Elm Road\t5\n3, 4, Oak Road\t6\n", [["1, 2, Elm Road", 5], ["3, 4, Oak Road", 6]]),
        ("name,range\na,1;2\nb,3;4\n", [["a", "1;2"], ["b", "3;4"]]),
        ("a|b,1,2\nc|d,3,4\n", [["a|b", 1, 2], ["c|d", 3, 4]]),
        ("1,\t5\n3,\t4\n", [[1, 5], [3, 4]]),
        ("who\t\tx\nAnn Lee\t1\nBo\t\t2\nC\t\t\t3\n", [["Ann Lee", 1], ["Bo", 2], ["C", 3]]),
        ("1\t\t5\n3\t4\t\n\t6\t7\n", [[1, None, 5], [3, 4, None], [None, 6, 7]]),
        ("1\t5\n" * 200 + "3\t\t4\n", [[1, 5]] * 200 + [[3, 4]]),
        ('"a  b"   1\n"c"  2\n', [["a  b", 1], ["c", 2]]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_the_delimiter_is_the_one_that_gives_a_table(text, rows):
    assert cells(read(text)) == rows

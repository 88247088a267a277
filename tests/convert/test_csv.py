import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrio
from tests.convert.samples import SCHEMA, payloads, rows, write_everything
from tests.support import example, framed
from tfrio import Array, Text
from tfrio._wire.ranges import Spans
from tfrio.convert import _table, convert
from tfrio.convert._csv.cells import plain_numbers
from tfrio.convert._csv.rows import CsvFile, Dialect
from tfrio.convert._files import Input, TextFile

CLEAN = [
    {"id": 1, "zip": "01234", "price": 1234.5, "name": "Zoë, jr"},
    {"id": 2, "zip": "90210", "price": None, "name": "Bob"},
]


@pytest.fixture
def load(tmp_path, path, monkeypatch):
    monkeypatch.setattr(_table, "TEXT_CHUNK_BYTES", 1)  # so that every row is a late one

    def load(text, saved_as="utf-8", **options):
        (tmp_path / "a.csv").write_bytes(text.encode(saved_as))
        convert(tmp_path / "a.csv", path, overwrite=True, **options)
        return rows(path)

    return load


def as_csv(source):
    convert(source, out := io.BytesIO(), to_format="csv")
    return list(csv.reader(io.StringIO(out.getvalue().decode(), newline="")))


@pytest.mark.parametrize(
    "text",
    [
        'id,zip,price,name\n1,01234,1234.5,"Zoë, jr"\n2,90210,,Bob',
        '\ufeffid,zip,price,name\r\n1,01234,1234.5,"Zoë, jr"\r\n2,90210,,Bob\r\n',
        'id,zip,price,name\r1,01234,"1,234.5","Zoë, jr"\r2,90210,,Bob\r',
        "id;zip;price;name\n1;01234;1234,5;Zoë, jr\n2;90210;;Bob\n",
        "id;zip;price;name\n1;01234;1.234,5;Zoë, jr\n2;90210;;Bob\n",
        "id;zip;price;name\n1;01234;1\u00a0234,5;Zoë, jr\n2;90210;;Bob\n",
        "sep=;\nid;zip;price;name\n1;01234;1234.5;Zoë, jr\n2;90210;;Bob\n",
        "id\tzip\tprice\tname\n1\t01234\t1234.5\tZoë, jr\n2\t90210\t\tBob\n",
        '\n\nid,zip,price,name,\n,,,,\n1,01234,1234.5,"Zoë, jr",\n\n2,90210, ,Bob,\n,,,,\n',
        'id, zip, price, name\n1, 01234, 1234.5, "Zoë, jr"\n2, 90210, , Bob',
    ],
)
def test_as_spreadsheets_save_it(load, text):
    assert load(text) == CLEAN


@pytest.mark.parametrize("title", ["Sales\n", "Sales;;;\n;;;\n", "A\nMade:;today\n", "a;b;c\n\n"])
def test_a_title_is_passed_over_and_reported(load, title):
    with pytest.warns(UserWarning, match="taken for the header"):
        found = load(title + "id;zip;price;name\n1;01234;1234,5;Zoë, jr\n2;90210;;Bob\n")
    assert found == CLEAN


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2", "2.5"], [1.0, 2.0, 2.5]),
        (["1", "2", "007"], ["1", "2", "007"]),
        (["1", "+4912345"], ["1", "+4912345"]),
        (["1", str(2**63 - 1)], [1, 2**63 - 1]),
        (["1", "9" * 25], ["1", "9" * 25]),
        (["0.5", str(2**53 + 1)], ["0.5", str(2**53 + 1)]),
        (["0.5", "1e999"], ["0.5", "1e999"]),
        (["1e3", "-inf"], [1000.0, -np.inf]),
        (["TRUE", "false"], [True, False]),
        (["10.0.0.1", "192.168.100.200"], ["10.0.0.1", "192.168.100.200"]),
        (["192.168.100.200"], ["192.168.100.200"]),
        (["555 123 456"], ["555 123 456"]),
        (["a;b", "c", "d;e", "f"], ["a;b", "c", "d;e", "f"]),
        (['"[1, 2]"', "[]"], [[1, 2], []]),
        (["[1]", "[sic]"], ["[1]", "[sic]"]),
        (["a", '""', "b"], ["a", None, "b"]),
    ],
)
def test_a_column_goes_by_all_of_its_cells(load, cells, values):
    found = [row["x"] for row in load("\n".join(["x", *cells]))]
    assert [(type(v), v) for v in found] == [(type(v), v) for v in values]


def test_floats_are_narrowed_only_on_request(load):
    with pytest.warns(UserWarning, match="float32="):
        assert load('x\n0.1\n""\n16777217') == [{"x": 0.1}, {"x": None}, {"x": 16777217.0}]
    assert load("x\n0.1", float32=True) == [{"x": float(np.float32(0.1))}]


def test_a_word_among_numbers_is_reported(load):
    with pytest.warns(UserWarning, match="line 4 holds 'NA'"):
        assert load("x\n1\n2\nNA")[0] == {"x": "1"}
    assert load("x\n1\n2\nNA", missing=["NA"]) == [{"x": 1}, {"x": 2}, {"x": None}]


@pytest.mark.parametrize(
    ("text", "option", "expected"),
    [
        ("a;b\n1.250;x", {"decimal": ","}, {"a": 1250, "b": "x"}),
        ("a;b\n1,250;x", {"decimal": ","}, {"a": 1.25, "b": "x"}),
        ('a,b\n"1,250",x', {"decimal": "."}, {"a": 1250, "b": "x"}),
        ('a,b\n"1,5",x', {"decimal": ","}, {"a": 1.5, "b": "x"}),
        ("a;b\n1.100.200;x", {"decimal": "."}, {"a": "1.100.200", "b": "x"}),
        ("a;b\n1.250.000;x", {"decimal": ","}, {"a": 1250000, "b": "x"}),
        ("a\tb\n100,200,300\tx", {"decimal": ","}, {"a": "100,200,300", "b": "x"}),
        ('a,b\n"1,250,000",x', {"decimal": "."}, {"a": 1250000, "b": "x"}),
        ("x\nRed; dark\nBlue; pale", {"header_line": 1}, {"x": "Red; dark"}),
        ("x\nRed|1\nBlue|2", {"delimiter": ","}, {"x": "Red|1"}),
        ("Pets\na,b\nTom,cat", {"header_line": 2}, {"a": "Tom", "b": "cat"}),
        ("Pets,\n,\na,b\nTom,cat", {"header_line": 3}, {"a": "Tom", "b": "cat"}),
        ("a,\nTom,cat\nRex,dog", {"header_line": 1}, {"a": "Tom", "column_2": "cat"}),
        ("a,b,\nx,NA,y\nz,9:30,w", {"header_line": 1}, {"a": "x", "b": "NA", "column_3": "y"}),
        ("a,b,\n1,2,\n\nx,y,z\n5,6,7", {"header_line": 4}, {"x": 5, "y": 6, "z": 7}),
        ("x,2020\ny,1500", {"header_line": 0}, {"column_1": "x", "column_2": 2020}),
        ("a,2010,2020\nx,1,2", {"header_line": 1}, {"a": "x", "2010": 1, "2020": 2}),
        ("x,2019,2020\ny,2001,2005", {"header_line": 1}, {"x": "y", "2019": 2001, "2020": 2005}),
        ("5e-1\n25e-2", {"header_line": 0}, {"column_1": 0.5}),
        ("2024-01-31\n2024-02-01", {"header_line": 0}, {"column_1": "2024-01-31"}),
        ('a\tb\nx\t"Hi," he said', {"quoting": "none"}, {"a": "x", "b": '"Hi," he said'}),
        ('a\tb\n"x\ty"\nz\tw', {"quoting": "none"}, {"a": '"x', "b": 'y"'}),
        ("a,b;c\nx,y;z", {"delimiter": ";"}, {"a,b": "x,y", "c": "z"}),
        ("5.5,x\n6.5,y", {"header_line": 0}, {"column_1": 5.5, "column_2": "x"}),
        ("7,x\n6,y", {"header_line": 1}, {"7": 6, "x": "y"}),
        ("0,1\n2,3", {"header_line": 0}, {"column_1": 0, "column_2": 1}),
        ("2019,x\n2020,y", {"header_line": 0}, {"column_1": 2019, "column_2": "x"}),
        ("x,2019\ny,2020", {"header_line": 0}, {"column_1": "x", "column_2": 2019}),
        ("a;b;c,d\nx;y;z,w", {"delimiter": ","}, {"a;b;c": "x;y;z", "d": "w"}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(load, text, option, expected):
    with pytest.raises(tfrio.FormatError, match=f"{min(option)}="):
        load(text)
    assert load(text, **option)[0] == expected


@pytest.mark.filterwarnings("ignore:stored as raw bytes")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1.250,x", {"a": 1.25, "b": "x"}),
        ("a\tb\n1.250\t0.5", {"a": 1.25, "b": 0.5}),
        ("a\tb\n1.250,5\t0,5", {"a": 1250.5, "b": 0.5}),
        ("a;b\n1\u00a0234,125;x", {"a": 1234.125, "b": "x"}),
        ("a;b\n0,5;0.5", {"a": 0.5, "b": 0.5}),
        ("a,b\n1.100.200,192.168.100.200", {"a": "1.100.200", "b": "192.168.100.200"}),
        ('a,b\n"1,250,000.5",x', {"a": 1250000.5, "b": "x"}),
    ],
)
def test_a_column_gives_its_own_decimal_mark(load, text, expected):
    assert load(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "score\ttags\n1.250\t1,2\n2.500\t3,7\n3.125\t4",
        "score|tags\n1.250|1,2",
        "a;b\n1.250;0,5",
        "a;b\n1.250;0.5",
        "a\tb\n1,2\t0.5",
        'a,b\n"1,250",0.5',
    ],
)
def test_another_column_never_settles_the_decimal_mark(load, text):
    with pytest.raises(tfrio.FormatError, match="line 2.*decimal="):
        load(text)


def test_a_column_left_out_or_another_file_can_put_the_decimal_mark_in_doubt(load, tmp_path, path):
    with pytest.raises(tfrio.FormatError, match="decimal="):
        load("a\tb\n1.250\t0,5", columns=["a"])
    (tmp_path / "a.csv").write_text("a,b\n1,x")
    (tmp_path / "b.csv").write_text("a;b\n1.250;x")
    with pytest.raises(tfrio.FormatError, match="decimal="):
        convert([tmp_path / "a.csv", tmp_path / "b.csv"], path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(load, encoding):
    with pytest.raises(tfrio.FormatError, match="encoding="):
        load("x\nZoë", encoding)
    assert load("x\nZoë", encoding, encoding=encoding) == [{"x": "Zoë"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\nx,y\nz,w,v", "line 3: expected 2 cells"),
        ("a,b\nx,y\nz", "line 3: expected 2 cells"),
        ('a,b\nx,y\nz,"w', "line 3: unexpected end"),
        ("a,a\nx,y", "two columns 'a'"),
        ("", "no header"),
    ],
)
def test_a_broken_file_is_refused(load, text, cause):
    with pytest.raises(tfrio.FormatError, match=cause):
        load(text)


def test_a_schema_overrides_some_columns(load):
    schema = {"a": Text(), "b": Array("uint8")}
    assert load("a,b,c\n1,007,3", schema=schema) == [{"a": "1", "b": 7, "c": 3}]
    with pytest.raises(tfrio.SchemaError, match="a.csv: feature 'b': line 2: 'x'"):
        load("a,b\n1,x", schema=schema)
    with pytest.raises(tfrio.SchemaError, match="a.csv: record 0: feature 'b': 300 does not fit"):
        load("a,b\n1,300", schema=schema)


def test_text_does_not_become_a_formula(path):
    tfrio.write(path, {"=a": ["=1+1", "@x", " -y", "\tz", "ok"], "n": np.float32([-0.1] * 5)})
    with pytest.warns(UserWarning, match="before 5 cells"):
        found = as_csv(path)
    assert [row[0] for row in found] == ["'=a", "'=1+1", "'@x", "' -y", "'\tz", "ok"]
    assert found[1][1] == "-0.1"


def test_control_characters_do_not_reach_a_terminal(path):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    tfrio.write(path, {"t": ["a\x1b[2J"]})
    convert(path, terminal := Terminal(), to_format="csv")
    assert terminal.getvalue() == b"t\r\na\\x1b[2J\r\n"


def test_missing_features_are_empty_cells_and_no_record_is_lost(tmp_path, path):
    path.write_bytes(framed(example(a=[1], b=[b"x"]), example(), example(a=[3])))
    assert as_csv(path) == [["a", "b"], ["1", "x"], ["", ""], ["3", ""]]
    convert(path, tmp_path / "a.tsv.gz")
    convert(tmp_path / "a.tsv.gz", tmp_path / "back")
    assert payloads(tmp_path / "back") == payloads(path)


def test_every_field_comes_back_with_its_schema(tmp_path, path):
    names = [name for name in SCHEMA if name not in ("text", "blob")]  # these hold empty strings
    convert(write_everything(path), tmp_path / "some", columns=names)
    convert(tmp_path / "some", tmp_path / "a.csv")
    convert(tmp_path / "a.csv", tmp_path / "back", schema=tmp_path / "_some.json")
    assert payloads(tmp_path / "back") == payloads(tmp_path / "some")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("land,2019,2020\nx,1,2", {"land": "x", "2019": 1, "2020": 2}),
        ("a,2000,2005,2010\nx,1,2,3", {"a": "x", "2000": 1, "2005": 2, "2010": 3}),
        ("land,1/22/20\nx,1", {"land": "x", "1/22/20": 1}),
        (",a\nx,y", {"column_1": "x", "a": "y"}),
        ("a,,\nTom,3,black", {"a": "Tom", "column_2": 3, "column_3": "black"}),
        ('a,b\n1,"x\ny"', {"a": 1, "b": "x\ny"}),
        ('"a","b"\n"1","x\ny,z"', {"a": 1, "b": "x\ny,z"}),
        ('a\n"x\ny"', {"a": "x\ny"}),
        (",0,1\n0,5,6", {"column_1": 0, "0": 5, "1": 6}),
        ("name;price, net\nx;2", {"name": "x", "price, net": 2}),
        ("id,tags\n1,a|b|c", {"id": 1, "tags": "a|b|c"}),
        ("a,b,\n1,2,note", {"a": 1, "b": 2, "column_3": "note"}),
        ('"a\nb",c\n1,5" disk', {"a\nb": 1, "c": '5" disk'}),
    ],
)
def test_the_header_gives_the_delimiter_and_the_names(load, text, expected):
    assert load(text) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Report,,\nid,a,b\n1,x,y", {"id": 1, "a": "x", "b": "y"}),
        ("# Made: today\n# By: me\na,b\nx,2024-01-31", {"a": "x", "b": "2024-01-31"}),
        ("Sales, north\na;b\nx;0,5", {"a": "x", "b": 0.5}),
        ("Year,2024,,\na,b,c,\n1,x,y,note", {"a": 1, "b": "x", "c": "y", "column_4": "note"}),
        ("Title,,\n,a,b\n0,1,2", {"column_1": 0, "a": 1, "b": 2}),
        (",,Values\na,b,c\nx,y,1", {"a": "x", "b": "y", "c": 1}),
    ],
)
def test_text_above_numbers_shows_the_header_under_a_title(load, text, expected):
    with pytest.warns(UserWarning, match="under a title"):
        assert load(text) == [expected]


def test_a_word_for_no_value_does_not_make_a_row_the_header(load):
    with pytest.raises(tfrio.FormatError, match="header_line="):
        load("a,,\nTom,NA,black\nRex,3,brown", missing=["NA"])


def test_the_name_tsv_keeps_one_column_whole(tmp_path, path):
    (tmp_path / "a.tsv").write_text("x\nRed, dark\nBlue, pale\n")
    convert(tmp_path / "a.tsv", path)
    assert rows(path) == [{"x": "Red, dark"}, {"x": "Blue, pale"}]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["\t", ",", "|"])
def test_quote_marks_that_could_join_rows_need_the_option(load, mark, ending):
    text = 'a,b\np,"one\nq,two\nr,three"\ns,four\n'.replace(",", mark).replace("\n", ending)
    with pytest.raises(tfrio.FormatError, match="2 rows if quote marks enclose.* 4 if.*quoting="):
        load(text)
    assert [row["b"] for row in load(text, quoting="none")] == ['"one', "two", 'three"', "four"]
    assert [row["a"] for row in load(text, quoting="standard")] == ["p", "s"]


def test_too_many_columns_are_refused_unless_some_are_chosen(tmp_path, path):
    numbers = list(map(str, range(2**16 + 1)))
    (tmp_path / "a.csv").write_text("c" + ",c".join(numbers) + "\n" + ",".join(numbers))
    with pytest.raises(tfrio.LimitError, match="65537 columns.*columns="):
        convert(tmp_path / "a.csv", path)
    convert(tmp_path / "a.csv", path, columns=["c65536"])
    assert rows(path) == [{"c65536": 65536}]


def test_a_short_row_under_a_title_is_not_read_as_one_column(load):
    with pytest.warns(UserWarning, match="title"), pytest.raises(tfrio.FormatError, match="line 4"):
        load("Sales\na;b\n1;2\nTotal")


def test_the_size_limit_of_the_csv_module_is_left_alone(load):
    before = csv.field_size_limit()
    long = "x" * (before + 1)
    assert load(f"a,b\n\n1, {long}\r2,y") == [{"a": 1, "b": f" {long}"}, {"a": 2, "b": "y"}]
    assert csv.field_size_limit() == before


def test_a_column_with_no_values_takes_its_declared_field(load):
    assert load("a,b\n1,", schema={"b": Array("int32", optional=True)}) == [{"a": 1, "b": None}]


def cut(rows):
    return rows.lines.tolist(), rows.cells.tolist(), rows.next_line, rows.has_line_breaks


CELLS = st.text('a é",\n\r', max_size=3)


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.one_of(st.just(""), CELLS),
)
def test_numpy_cuts_text_as_the_csv_module_does(table, ending, quoting, more):
    csv.writer(out := io.StringIO(), lineterminator=ending, quoting=quoting).writerows(table)
    text, file = out.getvalue() + more, CsvFile(Input("a", "a"), None, Dialect(","), 1, ["a", "b"])
    quick = file._cut_regular(text, 2)
    if quick is not None:
        assert cut(quick) == cut(file._cut_any(text, 2, TextFile(io.StringIO(), "a")))
    else:
        assert more or any("\r" in a + b or not (a + b).strip() for a, b in table)


@given(
    st.lists(st.floats().map(repr) | st.floats(width=32).map("{:.3E}".format), min_size=1)
    | st.lists(st.integers(-(8 * 10**18), 8 * 10**18).map(str), min_size=1),
    st.sampled_from(".,"),
)
def test_numpy_parses_plain_numbers_as_python_does(cells, mark):
    found = plain_numbers(Spans.of([cell.replace(".", mark).encode() for cell in cells]), mark)
    if all(cell.lstrip("-").isdigit() for cell in cells):
        assert found.tolist() == list(map(int, cells))
    elif found is not None:
        assert list(map(repr, found.tolist())) == [repr(float(cell)) for cell in cells]
    else:  # a long exponent, a long whole part, or upper-case NAN and INF
        assert any(re.search(r"[eE].\d{3}|^-?\d{16}|NAN|INF", cell) for cell in cells)


WORDS = st.sampled_from(["cat", "Red; dark", "a|b", "x, y", 'say "hi"', "one\ntwo", "7", ""])


@pytest.mark.filterwarnings("ignore:.*(under a title|stored as text)")
@settings(max_examples=30, derandomize=True)
@given(
    st.integers(1, 3).flatmap(lambda n: st.lists(st.tuples(*[WORDS] * n), min_size=1, max_size=4)),
    st.sampled_from(",;\t|"),
)
def test_a_saved_table_keeps_its_rows_or_is_refused(tmp_path_factory, table, delimiter):
    names = ["a", "b", "c"][: len(table[0])]
    if len(names) == 1:  # nothing in the file could show another delimiter
        delimiter = ","
    table = [row for row in table if any(row)]
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerows([names, *table])
    folder = tmp_path_factory.mktemp("table")
    (folder / "a.csv").write_bytes(out.getvalue().encode())
    try:
        convert(folder / "a.csv", folder / "out")
    except tfrio.FormatError as error:
        assert re.search("(delimiter|header_line|quoting)=", str(error))
        return
    found = [tuple(str(row[name] or "") for name in names) for row in rows(folder / "out")]
    assert found == table

import csv
import io
import random
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundup.table_files import LARGEST_FILE
from groundup.tables import read_table

CLEAN = """\
load,span,sag
12.5,1.25,0.412
40.0,2.5,3.871
7.25,0.75,0.096
33.5,1.125,1.204
21.0,3.0,5.55
-4.5,2.25,-0.31
"""
EXPECTED = pd.read_csv(io.StringIO(CLEAN))
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(contents, **options):
        path = tmp_path / "beams.csv"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_table(path, **options)

    return write_and_read


def workbook(hidden=(), **sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        for name, rows in sheets.items():
            pd.DataFrame(rows).to_excel(
                writer, sheet_name=name, header=False, index=False
            )
        for name in hidden:
            writer.book[name].sheet_state = "hidden"
    return file.getvalue()


def with_column(name, values):
    return "\n".join(
        f"{a},{b}" for a, b in zip([name, *values], [HEADER, *ROWS], strict=True)
    )


def with_rows(*rows):
    return "\n".join([with_column("id", "abcdef"), *rows])


SPACED = CLEAN.replace(",", " ")
SHEET = [list(EXPECTED), *EXPECTED.to_numpy().tolist()]
SAME_TABLE = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal comma": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal comma": EXPECTED.to_csv(index=False, decimal=","),
    "pipes": CLEAN.replace(",", " | "),
    "aligned with spaces": EXPECTED.to_string(index=False),
    "numpy.savetxt": "# " + SPACED,
    "commented names": "# " + CLEAN,
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n") + ",,,\n",
    "line for excel": "sep=;\n" + CLEAN.replace(",", ";"),
    "preamble": "Beam rig 4\nGain\t20\n\n" + CLEAN.replace(",", "\t"),
    "preamble with commas": "Tested by A, B, C, D\nGain,20\n" + CLEAN,
    "group names": "inputs,,result\n" + CLEAN,
    "units": f"{HEADER}\nkN,m,mm\n{BODY}",
    "units in brackets": f"{HEADER}\n[stone],[ell],[-]\n{BODY}",
    "rule": f"{HEADER}\n----,----,---\n{BODY}",
    "comments and blank lines": CLEAN.replace("7.25", "# recalibrated\n \n7.25"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "labelled summary": CLEAN + "Total,10.875,10.823\nMax,3.0,5.55\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "dash for a minus": CLEAN.replace("-", "–"),
    "fortran exponents": SPACED.replace("12.5", "1.25D+01").replace("0.096", "9.6d-2"),
    "matlab comments": "% Beam rig\n% " + SPACED,
    "spaces and decimal comma": SPACED.replace(".", ","),
    "markdown": f"{HEADER}\n:--,:-:,--:\n{BODY}".replace(",", " | "),
    "preamble with tabs": "Gain\t20\n" * 9 + CLEAN,
    "units in words": f"{HEADER}\nNewtons,metres,millimetres\n{BODY}",
    "units for one column": f"{HEADER}\n,,thou\n{BODY}",
    "units, then processing": f"Rig,4\n{HEADER}\nkN,m,mm\nAvg,,Min\n{BODY}",
    "comment under the names": f"{HEADER}\n# started\n{BODY}",
    "comment with no space": CLEAN.replace("7.25", "#oiled\n7.25"),
    "row commented out": CLEAN.replace("7.25", "# 1.5,2.5,3.5\n7.25"),
    "spaced row commented out": SPACED.replace("7.25", "# 1.5 2.5 3.5\n7.25"),
    "footer": CLEAN + "\n(6 rows)\nEnd of data\n",
    "padded with NUL": CLEAN + "\0" * 99,
    "ended with Ctrl-Z": CLEAN + "\x1a",
    "workbook with a footer": workbook(data=[*SHEET, [""] * 3, ["Source: A", "", ""]]),
    "workbook with a hidden sheet": workbook(["old"], data=SHEET, old=SHEET[:3]),
    "workbook": workbook(data=SHEET),
    "workbook with a title": workbook(data=[["Beams", "", ""], [""] * 3, *SHEET]),
    "workbook with notes first": workbook(notes=[["Read me"]], data=SHEET),
    "workbook of text": workbook(data=[x.split(",") for x in CLEAN.splitlines()]),
}


@pytest.mark.parametrize("kind", SAME_TABLE)
def test_gives_the_clean_table(read, kind):
    table = read(SAME_TABLE[kind]).reset_index(drop=True)
    pd.testing.assert_frame_equal(table, EXPECTED, check_exact=True)


REFUSED = {
    "word": (CLEAN.replace("0.096", "broke"), "line 4, column 'sag': 'broke'"),
    "word in the first row": (CLEAN.replace("0.412", "low"), "line 2, column 'sag'"),
    "infinity": (CLEAN.replace("0.096", "inf"), "line 4, column 'sag': 'inf'"),
    "gap code": (CLEAN.replace("0.096", "-9999"), "line 4, column 'sag': '-9999'"),
    "overload": (CLEAN.replace("0.096", "9.9E+37"), "line 4.*code for a gap"),
    "bare total": (CLEAN + "109.75,10.875,10.823\n", "line 8, column 'load'.*sum"),
    "bare mean": (CLEAN + "18.29,1.81,1.80\n", "line 8.*mean"),
    "subtotal": (with_column("id", [*"ab", "Subtotal", *"cde"]), "line 4.*total"),
    "two marks": (CLEAN.replace("0.096", '"0,096"'), "line 4, column 'sag'"),
    "comma or thousands": ("a;b\n1,250;3\n2,500;4\n", "line 2, column 'a'.*decimal="),
    "point or thousands": ("a;b\n1.250;3,5\n950;4\n", "line 2, column 'a'.*decimal="),
    "long line": (CLEAN.replace("0.096", "0,096"), "line 4, column 4: '096'"),
    "short line": (CLEAN.replace("0.75,", ""), "line 4 ends before column 'sag'"),
    "short spaced line": (CLEAN.replace("0.75,", "").replace(",", " "), "line 4 ends"),
    "open quote": (CLEAN.replace("7.25", '"7.25'), "line 4 opens a quotation"),
    "ditto marks": (with_column("id", 'a""bcd'), "line 3 opens.*swallows the next row"),
    "short line with a quoted comma": ('a,b,c\n"x",1,2\n"y,z",3\n', "line 3 ends"),
    "comma in a name": (CLEAN.replace("load", "load, kN"), "line 2 ends"),
    "footer of numbers": (CLEAN + "1.5;2.5;3.5\n", "line 8 ends"),
    "beyond a float": (CLEAN.replace("0.096", "1e999"), "line 4, column 'sag'"),
    "fill value": (CLEAN.replace("0.096", "-3.4028235e38"), "line 4.*code for a gap"),
    "largest integer": (CLEAN.replace("0.096", "2147483647"), "line 4.*code for a gap"),
    "tabs and thousands": ("a\tb\n1.250\t3\n950\t4\n", "line 2, column 'a'.*decimal="),
    "two tables": ("a,b\n1,2\n3,4\n5,6\n\n" + CLEAN, "line 6, column 3.*header_line="),
    "foreign summary": (with_rows("Mittel,18.29,1.81,1.8", "s,16,1,2"), "line 8.*mean"),
    "mean and a constant": ("a,b,c\n1,2,7\n2,9,7\n8,4,7\n5,1,7\n4,4,7", "line 6.*mean"),
    "mean on top": ("id,x\nMean,2.5\na,1.5\nb,3.5\n", "line 2, column 'id'"),
    "group means": ("id,x\n" + "a,1\nb,3\nMean,2\n" * 2, "line 4, column 'id'"),
    "mean or category": (with_column("id", [*"abcde", "average"]), "line 7.*mean"),
    "sum or category": (with_column("id", [*"abcde", "sum"]), "line 7.*total"),
    "names one short": ('"a","b"\n1,2,5\n2,3,5\n', "line 2, column 3"),
    "one endless line": (CLEAN + "," * 9999 + "\n" * 9999, "line 8 has too many cells"),
    "no names": (BODY, "line 1 holds numbers.*header_line="),
    "two headers": ("first,second,third\n" + CLEAN, "lines 1 and 2.*header_line="),
    "repeated header": (CLEAN + CLEAN, "line 8, column 'load'"),
    "repeated name": (CLEAN.replace("span", "load"), "'load' is twice"),
    "day or month": (with_column("on", ["01/02/2026"] * 6), "line 2.*day_first="),
    "day and month": (with_column("on", ["13/02/2026", "02/13/2026"] * 3), "line 3"),
    "no such day": (with_column("on", ["2026-02-30"] * 6), "line 2, column 'on'"),
    "only names": (HEADER, "no rows"),
    "empty": ("", "empty"),
    "binary": (bytes(range(256)), "not text"),
    "old workbook": (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as .xlsx"),
    "half a workbook": (workbook(data=SHEET)[:999], "not a whole .xlsx"),
    "two sheets": (workbook(may=SHEET, june=SHEET), "'may', 'june'.*sheet="),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refuses_and_says_where(read, kind):
    contents, message = REFUSED[kind]
    with pytest.raises(ValueError, match=f"^beams.csv: .*{message}"):
        read(contents)


@pytest.mark.parametrize(
    ("kind", "options", "column", "line", "value"),
    [
        ("word", {"missing": ["broke"]}, "sag", 4, np.nan),
        ("word", {"text": ["sag"]}, "sag", 4, "broke"),
        ("gap code", {"missing": [-9999]}, "sag", 4, np.nan),
        ("gap code", {"strict": False}, "sag", 4, -9999),
        ("bare total", {"strict": False}, "load", 8, 109.75),
        ("comma or thousands", {"decimal": ","}, "a", 2, 1.25),
        ("comma or thousands", {"decimal": "."}, "a", 2, 1250),
        ("two headers", {"header_line": 2}, "sag", 3, 0.412),
        ("two headers", {"header_line": 1}, "third", 3, 0.412),
        ("day or month", {"day_first": True}, "on", 2, pd.Timestamp(2026, 2, 1)),
        ("day or month", {"day_first": False}, "on", 2, pd.Timestamp(2026, 1, 2)),
        ("two tables", {"header_line": 6}, "sag", 7, 0.412),
        ("tabs and thousands", {"decimal": ","}, "a", 2, 1250),
        ("group means", {"strict": False}, "id", 7, "Mean"),
        ("two sheets", {"sheet": "june"}, "sag", 2, 0.412),
    ],
)
def test_an_option_settles_it(read, kind, options, column, line, value):
    found = read(REFUSED[kind][0], **options).loc[line, column]
    assert found == value or (pd.isna(found) and pd.isna(value))


@pytest.mark.parametrize(
    "gap", ["", "#DIV/0!", "#N/A", "n/a", "NaN", "-", "<NA>", "-nan(ind)", "1.#QNAN0"]
)
def test_gaps_are_kept_and_reported(read, capsys, gap):
    table = read(CLEAN.replace("0.096", gap))
    assert table.index[table["sag"].isna()].tolist() == [4]
    assert "'sag' has no value on line 4" in capsys.readouterr().out


def test_what_is_passed_over_is_kept(read):
    table = read(f"Beam rig 4\n\n{HEADER}\nkN,m,mm\n{BODY}")
    assert table.attrs["preamble"] == ["Beam rig 4"]
    assert table.attrs["units"] == {"load": "kN", "span": "m", "sag": "mm"}
    assert table.index.tolist() == [5, 6, 7, 8, 9, 10]


@pytest.mark.parametrize(
    ("name", "saved_as", "told"),
    [("µ (°)", "cp1252", None), ("Δ (°)", "utf-8", None), ("груз", "cp1251", "cp1251")],
)
def test_names_survive_their_encoding(read, name, saved_as, told):
    contents = CLEAN.replace("load", name).encode(saved_as)
    assert read(contents, encoding=told).columns[0] == name


@pytest.mark.parametrize(
    "values",
    [
        ["007", "012", "100", "101", "102", "103"],
        ["NA", "None", "null", "EU", "US", "AS"],
        [f"1234567890123456789{digit}" for digit in range(6)],
        [f"10.0.0.{number}" for number in range(6)],
        [f"1{day}.03.26" for day in range(6)],
        [f"# {number}" for number in range(6)],
        ["good", "average", "average", "poor", "good", "average"],
        ["good", "poor", "average", "poor", "good", "good"],
        ["low", "low", "mid", "mid", "min", "max"],
        ["kg", "kg", "s", "s", "min", "N"],
        ["2D-1", "2D-2", "2D-3", "3D-1", "3D-2", "3D-3"],
        ["A", "# 2", "B", "# 4", "C", "D"],
        ["Zoë", "東京", "a;1;b", "12 cm", "=A1", "Max"],
    ],
)
def test_text_stays_text(read, values):
    assert read(with_column("label", values))["label"].tolist() == values


def test_a_cell_of_two_lines_keeps_the_line_numbers_true(read):
    table = read(with_column("note", ['"bent,\nthen broke"', *"abcde"]))
    assert table["note"][2] == "bent,\nthen broke"
    assert table.index.tolist() == [2, 4, 5, 6, 7, 8]
    assert "line 2 runs on" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    "style", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
)
def test_times_are_times(read, style):
    times = pd.date_range("2026-03-09 08:30", periods=6, freq="29h")
    assert read(with_column("on", times.strftime(style)))["on"].tolist() == list(times)


@pytest.mark.parametrize(
    ("style", "day_first"),
    [("%d.%m.%y", True), ("%m/%d/%y %H:%M", False), ("%d-%b-%y", True)],
)
def test_short_years_are_times_once_their_order_is_given(read, style, day_first):
    times = pd.date_range("2026-03-01", periods=6)
    table = read(with_column("on", times.strftime(style)), day_first=day_first)
    assert table["on"].tolist() == list(times)


@pytest.mark.parametrize("zone", ["+02:00", " +0200", " GMT+2", " UTC+02:00"])
def test_a_zone_east_of_greenwich_is_ahead(read, zone):
    table = read(with_column("on", [f"2026-03-13 01:00:00{zone}"] * 6))
    assert table["on"][2] == pd.Timestamp("2026-03-12 23:00", tz="UTC")


def test_zones_become_utc(read):
    times = ["2026-03-29T01:30+01:00", "2026-03-29T03:30+02:00"] * 3
    assert read(with_column("on", times))["on"].diff()[3] == pd.Timedelta(hours=1)


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1 234,5", "1'234.5"])
def test_thousands(read, cell):
    assert read(f"a;b\n{cell};1\n12;2\n")["a"].tolist() == [1234.5, 12]


STATISTICS = {"Std Dev": "std", "Average": "mean", "N": "count", "SE": "sem"}


@pytest.mark.parametrize(
    "labels",
    [["Mean", "Std Dev"], ["Min", "Max", "Average"], ["N", "SE"], ["SE", "Sum"]],
)
def test_a_block_of_statistics_is_left_out_whole(read, labels):
    block = EXPECTED.agg([STATISTICS.get(x, x.lower()) for x in labels]).round(3)
    table = read(with_rows(block.set_axis(labels).to_csv(header=False)))
    assert table["id"].tolist() == list("abcdef")
    assert table.attrs["notes"][0].startswith("Left out lines 8, 9")


def test_a_label_just_above_a_total_is_kept(read):
    table = read("run,x,id\n0,1.5,k\n1,7.5,l\n2,2.5,m\n3,,n\n,11.5,Total\n")
    assert table["id"].tolist() == list("klmn")


@pytest.mark.parametrize("below", ["", "9.15,91.5\n"])
def test_a_row_near_the_mean_is_a_measurement(read, below):
    rows = "1.15,11.5\n9.25,92.5\n2.75,27.5\n6.85,68.5\n5.02,50.2\n"
    assert read("x,y\n" + rows + below).loc[6].tolist() == [5.02, 50.2]


def test_a_row_of_dashes_is_reported_and_a_row_of_signs_kept(read):
    table = read("a,b,y\n+,+,1.5\n-,-,-\n+,-,\n-,+,2.5\n")
    assert table.index.tolist() == [2, 4, 5]
    assert table.attrs["notes"][0] == "Left out line 3: only dashes or a rule."


def test_enormous_measurements_are_numbers(read):
    values = [3e17, 1.2e31, 4e35, 2.8e39, 7.1e40]
    rows = [["power"], *[[value] for value in values]]
    assert read(workbook(data=rows))["power"].tolist() == values


def test_a_last_date_without_measurements_is_no_footer(read):
    assert len(read("on,x\nMar 13 2026,1.5\nMar 14 2026,2.5\nMar 15 2026,\n")) == 3


def test_cells_of_two_lines_do_not_hide_the_separator(read):
    table = read('"note";"x";"y"\n' + '"bent\nbroke";"0,5";"1,25"\n' * 3)
    assert table["y"].tolist() == [1.25] * 3


@pytest.mark.parametrize("label", ["g", "TRUE"])
def test_a_last_row_of_gaps_is_no_footer(read, label):
    table = read(with_column("id", [label] * 6) + f"\n{label},,,")
    assert table["sag"].isna().tolist() == [False] * 6 + [True]


def test_names_that_could_be_units_stay_names_under_a_short_title(read):
    assert list(read("Rig two\nm,site\n1.5,a\n2.5,b\n")) == ["m", "site"]


def test_gaps_under_the_names_are_no_units(read):
    table = read(f"{HEADER}\nOFF,OFF,OFF\n{BODY}", missing="OFF")
    assert table["sag"].isna().tolist() == [True] + [False] * 6


def test_sodium_is_a_name(read):
    table = read("Ca,Na\nmg,g\n1.5,2.5\n3.5,4.5\n")
    assert table.attrs["units"] == {"Ca": "mg", "Na": "g"}
    assert list(read("site,Na\na,1.5\nb,2.5\n")) == ["site", "Na"]


def test_a_logger_with_a_last_column_for_comments(read):
    lines = ["Samples,6,6,6", "***", f"X,{HEADER},Comment", *[f",{x}" for x in ROWS]]
    table = read("\n".join(lines).replace(",", "\t").replace("0.096", "0.096\tbent"))
    assert table["sag"].tolist() == EXPECTED["sag"].tolist()
    assert table["Comment"].dropna().to_dict() == {6: "bent"}


def test_a_semicolon_in_every_note_is_no_separator(read):
    assert read("x,note\n1.5,a;1\n2.5,b;2\n")["note"].tolist() == ["a;1", "b;2"]
    assert read("x,note\nlow,a;b\nhigh,c;d\n")["note"].tolist() == ["a;b", "c;d"]


def test_decimal_applies_to_the_text_of_a_workbook_but_not_its_numbers(read):
    table = read(
        workbook(data=[["a", "b"], [1.125, "1.125"], [2.5, "2,5"]]), decimal=","
    )
    assert table.to_dict("list") == {"a": [1.125, 2.5], "b": [1125, 2.5]}


def test_a_bad_cell_is_found_far_down_a_long_file(read):
    with pytest.raises(ValueError, match="line 30002, column 'span': '1,5'"):
        read(HEADER + "\n" + BODY * 5000 + '1.5,"1,5",1.5\n' + BODY * 500)


@pytest.mark.parametrize(("rows", "columns"), [(20_000, 5), (100, 1000)])
def test_memory_is_in_proportion_to_the_file(read, rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns)).round(5)
    contents = pd.DataFrame(values).add_prefix("x").to_csv(index=False)
    tracemalloc.start()
    table = read(contents)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table.to_numpy() == values).all()
    assert peak < 25 * len(contents)


def test_one_column(read):
    assert read("wide load\n1.5\n2.5\n")["wide load"].tolist() == [1.5, 2.5]


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(LARGEST_FILE + 1)
    with pytest.raises(ValueError, match="limit is 50 MB"):
        read_table(tmp_path / "large.csv")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        read_table(tmp_path / "absent.csv")


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=2, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.text("äéñµ°²ßab", min_size=1, max_size=5),
)
def test_what_pandas_writes_comes_back_exactly(rows, marks, encoding, name):
    written = pd.DataFrame([(0.5, 0.5), *rows], columns=[f"x{name}", "y"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.txt")
        written.to_csv(
            path, sep=marks[0], decimal=marks[1], encoding=encoding, index=False
        )
        table = read_table(path, strict=False, verbose=False)
    pd.testing.assert_frame_equal(
        table.reset_index(drop=True), written, check_exact=True
    )


@given(st.text('12.,;\t\n" x#-', max_size=40))
def test_any_text_gives_a_table_or_a_named_error(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.csv").write_text(text)
        try:
            assert len(read_table(Path(folder, "a.csv"), verbose=False))
        except ValueError as error:
            assert "line" in str(error) or "empty" in str(error)


def test_true_and_false_become_boolean(read):
    table = read("load,wet,say\n1.5,TRUE,true\n2.5,,maybe\n7.5,False,false\n")
    assert table["wet"].tolist() == [True, pd.NA, False]
    assert table["say"].tolist() == ["true", "maybe", "false"]


NAMES = [
    *["load", "Temp (°C)", "x", "y", "t", "n", "mean", "max", "count", "total", "pH"],
    *["flow rate", "CO2", "Na", "K", "m", "price, net", "yield %", "V1", "Höhe"],
]
LABELS = [
    ["Nord", "Süd", "Ost"],
    ["low", "min", "max"],
    ["first", "last", "count"],
    ["y", "m", "n"],
    ["average", "good", "poor"],
    ["kg", "min", "N"],
    ["+", "-", "+/-"],
    ["2D-1", "2D-2", "3D-1"],
    ["EU", "NA", "None"],
    ["007", "012", "100"],
    ["Smith, J", "run 2 of 3", 'a 5" pipe'],
    ["12 cm", "45%", "a; b"],
]
TIME_STYLES = ["%Y-%m-%d %H:%M", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%b %d, %Y"]
GAPS = ["", "", "NaN", "NA", "n/a", "null", "-", "#DIV/0!"]


def random_table(rng):
    """Return measurements with gaps, among which may be labels, times and flags."""
    rows = rng.choice([5, 8, 12, 30, 150])
    columns = []
    for _ in range(rng.randint(2, 4)):
        scale, centre = rng.choice([1, 30, 5000]), rng.choice([0, 5])
        values = np.array([rng.gauss(centre, 1) * scale for _ in range(rows)])
        values = values.round(rng.choice([1, 2, 4]) if columns else 2)
        if columns and rng.random() < 0.3:
            values = rng.choice([np.arange(rows), np.arange(rows) % 3, np.ones(rows)])
        values = values.astype(float)
        if rng.random() < 0.3:
            values[rng.choice([0, 1, rows - 1])] = np.nan
        columns.append(values)
    for labels in rng.sample(LABELS, rng.choice([0, 1, 1, 2])):
        rare = rng.choice([0, 1, 2])  # how many labels are used only in the last rows
        common = rng.choices(labels[: 3 - rare], k=rows - rare - 1)
        columns.append([labels[0], *common, *labels[3 - rare :]])
    if rng.random() < 0.3:
        columns.append(pd.date_range("2026-03-13", periods=rows))
    if rng.random() < 0.15:
        columns.append(rng.choices([True, False], k=rows))
    rng.shuffle(columns)
    return pd.DataFrame(dict(zip(rng.sample(NAMES, 8), columns, strict=False)))


def as_people_save_it(table, rng):
    """Write a table in a random mixture of the accepted forms."""
    separator = rng.choice([",", ",", ";", "\t", "|", " ", "workbook"])
    decimal = rng.choice(".,") if separator in ";\t" else "."
    thousands = rng.choice(["", "", "", "\u00a0", "," if decimal == "." else "."])
    gap = rng.choice(GAPS) or "NA" * (separator == " ")
    style = rng.choice(TIME_STYLES)

    def write(value):
        if isinstance(value, pd.Timestamp):
            return value if separator == "workbook" else value.strftime(style)
        if not isinstance(value, float):
            return value
        if np.isnan(value) or separator == "workbook":
            return gap if np.isnan(value) else value
        marks = {ord(","): thousands if value % 1 else "", ord("."): decimal}
        return f"{value:,.10g}".translate(marks)

    rows = [list(map(write, row)) for row in table.astype(object).to_numpy()]
    numeric = table.select_dtypes("number")
    if rng.random() < 0.2:
        rows.insert(rng.randrange(len(rows)), rng.choice([[], ["# recalibrated"]]))
    if rng.random() < 0.3:
        blank = "-" if separator == " " else ""
        block = [["Total"], ["Mean"], ["Mean", "Std"], ["Min", "Max", "Mean"], ["Sum"]]
        for label in rng.choice(block):
            found = numeric.agg(label.lower().replace("total", "sum")).round(2)
            rows.append(
                [label, *[write(found.get(x, blank)) for x in table.columns[1:]]]
            )
    elif rng.random() < 0.1 and separator != "workbook":
        rows += [[], ["End"]]
    above = rng.choice([[], [], [["Rig"], []], [["Logger", "B7"], ["Gain", 20], []]])
    units = [rng.choice(["mm", "°C", "[kN]", "m/s"]) for _ in table]
    rows = [*above, list(table), *[units] * (rng.random() < 0.2), *rows]
    if separator == "workbook":
        return workbook(data=[row + [""] * (table.shape[1] - len(row)) for row in rows])
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL] * 4 + [csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n"])
    writer = csv.writer(
        file, delimiter=separator, quoting=quoting, lineterminator=ending
    )
    writer.writerows(rows)
    return file.getvalue().encode(
        rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    )


@pytest.mark.parametrize("seed", range(150))
def test_a_table_survives_any_mixture_of_forms(read, seed):
    rng = random.Random(seed)
    written = random_table(rng)
    table = read(as_people_save_it(written, rng)).reset_index(drop=True)
    pd.testing.assert_frame_equal(table, written, check_dtype=False, rtol=1e-9)

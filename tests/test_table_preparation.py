import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah import HowdahError
from howdah.lib.tables.columns import Column, Reading
from howdah.lib.tables.dataset import ROW
from howdah.lib.tables.fitting import Fitting
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.preparation import TablePreparation

GOAL = TablePreparation((), Column("y", Reading("category")), ("a", "b"))
NAN = float("nan")
SQUARES = [number**2 for number in range(30)]


def fitted(cells, name="x", **options):
    """The preparation for one column, beside one that is always of use; and its `Fitting`."""
    rows = len(cells)
    sample = pa.table({name: cells, "other": np.arange(rows) / 7, "y": ["a"] * rows, ROW: np.arange(rows)})
    fitting = Fitting(sample, np.ones(rows, bool), TableOptions(**options), has_points=False)
    return fitting.fit(GOAL), fitting


def encoded(preparation, cells):
    result = preparation.encode(pa.record_batch({"x": cells, "other": [0.0] * len(cells)}))
    return result._replace(values=result.values[:, :-1])


def read(cells, **options):
    return fitted(cells, **options)[0].columns[0].reading.values(pa.array(cells))[0].tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "2.5", "+3", "1e3", ".5"], [1.234, 2.5, 3, 1000, 0.5]),
        (["1.234", "2,5", "1.234.567,8"], [1234, 2.5, 1234567.8]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "1,234,567.5", "12,34,567"], [1234, 1234567.5, 1234567]),
        (["1 234,5", "1\u202f000\u202f000", "1'234"], [1234.5, 1e6, 1234]),
        (["$1,200.50", "-$3", "($4.00)", "5 €", "USD 6", "−7", "8-"], [1200.5, -3, -4, 5, 6, -7, -8]),
        (["１２．５", "3"], [12.5, 3]),
        (["12%", "7,5 %"], [12, 7.5]),
        (["1", "NA", "?", "", "null", "\\N", "None", "-", "#N/A", "NaN", "2"], [1, *[NAN] * 9, 2]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    np.testing.assert_array_equal(read(cells), expected)


@settings(max_examples=60)
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=2, max_size=8, unique=True),
    st.sampled_from([("", "."), (",", "."), (".", ","), ("", ","), (" ", ","), ("'", ".")]),
    st.sampled_from(["{}", "{} €", "{}%", "£{}"]),
)
def test_any_amount_reads_back(cents, marks, frame):
    table = str.maketrans({",": marks[0], ".": marks[1]})
    cells = [frame.format(f"{each / 100:,.2f}".translate(table)) for each in cents]
    assert read(cells) == [each / 100 for each in cents]


@settings(max_examples=60)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=6),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%f", "%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M:%S+05:30", "%Y-%m"),
            *("%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d-%b-%y", "%A, %B %d, %Y"),
            *("%Y-%m-%dT%H:%M:%SZ", "%d %b %Y %H:%M:%S -0800"),
        ]
    ),
)
def test_any_time_reads_as_pandas_reads_it(times, form):
    cells = [each.strftime(form) for each in [*times, datetime(1969, 3, 25)]]
    zoned = form.replace("+05:30", "%z").replace("-0800", "%z")
    expected = [each.timestamp() for each in pd.to_datetime(cells, format=zoned, utc=True)]
    assert read(cells) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("cells", "option", "value", "first"),
    [
        (["1.234", "5.678"], "decimal", "comma", 1234),
        (["1,234", "5"], "decimal", "comma", 1.234),
        (["01/02/2024", "03/04/2024"], "dates", "month-first", datetime(2024, 1, 2, tzinfo=UTC).timestamp()),
        (
            ["01/02/2024", "13/04/2024", "04/13/2024"],
            "dates",
            "day-first",
            datetime(2024, 2, 1, tzinfo=UTC).timestamp(),
        ),
    ],
)
def test_what_could_mean_two_things_is_refused_until_settled(cells, option, value, first):
    with pytest.raises(HowdahError, match=f"{cells[0]}' in the column 'x' .*--{option} {value}"):
        fitted(cells)
    assert read(cells, **{option: value})[0] == first


def test_a_notation_that_training_never_showed_is_not_guessed_later():
    preparation, _ = fitted(["2024-01-02", "2024-03-04"])
    assert encoded(preparation, ["01/02/2024", "13/02/2024"]).unreadable["x"].tolist() == [True, False]


def test_times_give_their_trend_and_their_cycles():
    preparation, _ = fitted([str(each) for each in pd.date_range("2020-01-01", periods=200, freq="53h")])
    assert preparation.columns[0].cycles == ("day", "week", "year")
    first, week_later = encoded(preparation, ["2021-03-01 06:00", "2021-03-08 06:00"]).values
    np.testing.assert_allclose(first[1:3], [1, 0], atol=1e-6)
    np.testing.assert_allclose(first[1:5], week_later[1:5], atol=1e-6)
    assert first[0] < week_later[0]
    assert fitted([date(2020, 1, day) for day in range(1, 30)])[0].columns[0].cycles == ("week",)


def test_truths():
    preparation, _ = fitted(["Yes", "no", "TRUE", "false"])
    assert encoded(preparation, [True, False, None]).values.tolist() == [[1], [-1], [0]]
    assert fitted(["F", "F", "M", "F"])[0].columns[0].categories == ("f", "m")


@pytest.mark.parametrize(("tick", "opposite"), [("Yes", "No"), ("Y", "N"), ("1", "0"), ("no", "yes")])
def test_a_blank_is_the_opposite_of_a_columns_only_value(tick, opposite):
    ticked, blank, other = encoded(fitted([tick, ""] * 5)[0], [tick, "", opposite]).values.tolist()
    assert ticked != blank == other


def test_a_third_word_among_truths_is_unseen():
    result = encoded(fitted(["yes", "no"])[0], ["former", "no"])
    assert (result.values[0, 0], result.unseen["x"].tolist(), result.unreadable) == (0, [True, False], {})


def test_bounds_give_their_value_and_a_mark():
    preparation, _ = fitted([*map(str, SQUARES), *["<0.1"] * 20])
    cells = ["<0.1", "0.1", "> 100", "3+", "≤2"]
    assert preparation.columns[0].reading.values(pa.array(cells))[0].tolist() == [0.1, 0.1, 100, 3, 2]
    result = encoded(preparation, cells)
    assert (result.values[:, 1].tolist(), result.unreadable) == ([1, 0, 1, 1, 1], {})


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["00768", "10001", "94110"], "category"),
        ("x", ["001", "002", "007"], "category"),
        ("postal_code", ["2134", "10001"], "category"),
        ("x", [f"{month:02}" for month in range(1, 13)], "number"),
        ("x", [f"{hour:02}{minute}" for hour in range(24) for minute in (15, 45)], "number"),
    ],
)
def test_codes_are_categories(name, cells, kind):
    assert fitted(cells * 4, name)[0].columns[0].reading.kind == kind


def test_a_repeating_id_is_warned_of():
    assert "--split-by-group" in fitted(SQUARES * 3, "patient_id")[1].warnings[0]


@pytest.mark.parametrize(
    ("cells", "options", "categories", "is_warned"),
    [
        (["AA", "Aa", "aa"] * 9, {}, ("AA", "Aa", "aa"), False),
        (["Red", "Blue"] * 9 + ["red"], {}, ("blue", "red"), False),
        (["MW", "mW", "kW"] * 9, {}, ("kw", "mw"), True),
        (["MW", "mW", "NA"] * 9, {"keep_case": "x"}, ("", "MW", "mW"), False),
    ],
)
def test_letter_case(cells, options, categories, is_warned):
    preparation, fitting = fitted(cells, **options)
    assert preparation.columns[0].categories == categories
    assert len(np.unique(encoded(preparation, cells).values, axis=0)) == len(categories)
    assert any("--keep-case" in each for each in fitting.warnings) == is_warned


@pytest.mark.parametrize(
    ("usual", "rare", "option"),
    [("0", "1", "as_number"), ("", "1", "as_number"), ("a", "b", "as_category"), ("", "b", "as_category")],
)
def test_a_column_that_looks_constant_can_be_kept(usual, rare, option):
    first, second = encoded(fitted([usual] * 9, **{option: "x"})[0], [usual, rare]).values.tolist()
    assert first != second


def test_categories_ignore_case_and_pool_the_rare_and_the_unseen():
    preparation, _ = fitted(["New York", " new  york", "OSLO", "Oslo", "?", ""] * 30 + ["Bern"])
    result = encoded(preparation, ["oslo ", "NEW YORK", None, "Bern", "Graz"])
    assert result.values.argmax(axis=1).tolist() == [2, 1, 0, 3, 3]
    assert result.unseen["x"].tolist() == [False, False, False, True, True]
    many = fitted([f"k{number}" for number in range(300) for _ in range(2 + (number >= 200))])[0].columns[0]
    assert many.categories == tuple(f"k{number}" for number in range(200, 300))


def test_a_stray_word_is_counted_and_leaves_numbers_numbers():
    cells = ["1.5", "2", "oops", "4", "NA"]
    preparation, _ = fitted(cells)
    assert preparation.columns[0].reading.kind == "number"
    result = encoded(preparation, ["OOPS", "NA", "other"])
    assert result.values.tolist() == [[0, 1]] * 3
    assert result.unreadable["x"].tolist() == [False, False, True]
    doors = ["2", "3", "4", "5more"] * 5
    preparation, fitting = fitted(doors)
    assert len(preparation.columns[0].categories) == 4
    assert "--as-number" in fitting.warnings[0]
    assert np.isnan(read(doors, as_number="x")[3])


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", range(1, 31), "row numbers or ids"),
        ("Index", range(900, 0, -30), "row numbers or ids"),
        ("x", range(1001, 1031), "row numbers or ids"),
        ("customer_no", range(1001, 1091, 3), "row numbers or ids"),
        ("dose", range(10, 310, 10), None),
        ("year", range(1990, 2020), None),
        *[(name, SQUARES, "ids or free text") for name in ("customerId", "CUSTOMERID", "order_no", "phone")],
        ("x", [f"said {number} things" for number in range(30)], "ids or free text"),
        ("x", ["7", "7.0"] * 15, "constant"),
        ("x", ["a", "A"] * 15, "constant"),
        ("x", ["", "NA"] * 15, "empty"),
        *[(name, SQUARES, None) for name in ("paid", "PAID", "votes_no", "lines_of_code")],
        ("shop_id", [4, 9, 11] * 10, None),
        ("x", ["x", ""] * 15, None),
    ],
)
def test_useless_columns_are_left_out_and_named(name, cells, reason):
    preparation, fitting = fitted(list(map(str, cells)), name)
    assert fitting.left_out.get(name) == reason
    assert (name in preparation.inputs) == (reason is None)


@pytest.mark.parametrize(
    "usual", [np.linspace(1, 2, 40), 1.4e18 + np.arange(40) * 5e6, np.linspace(1e300, 2e300, 40)]
)
def test_wild_values_do_not_wreck_the_scale(usual):
    cells = [*map(str, usual), "-1.7e308", "inf", "1e999"]
    preparation, fitting = fitted(cells)
    result = encoded(preparation, cells)
    steps = np.arange(40)
    np.testing.assert_allclose(result.values[:40, 0], (steps - steps.mean()) / steps.std(), atol=1e-4)
    assert result.values[40:, 0].tolist() == [-50, 0, 0]
    assert preparation.columns[0].strays == ("1e999", "inf")
    assert "far from the rest" in fitting.warnings[0]


@settings(max_examples=80)
@given(
    st.one_of(
        st.lists(st.floats() | st.none(), min_size=2, max_size=12),
        st.lists(st.floats().map(str) | st.text("01.,-e/:$ a", max_size=8), min_size=2, max_size=12),
        st.lists(st.text(max_size=3), min_size=2, max_size=12),
    ).filter(lambda cells: set(cells) != {None})
)
def test_any_cells_give_finite_inputs_and_survive_json(cells):
    preparation, _ = fitted(cells, decimal="point", dates="day-first")
    assert (
        TablePreparation.from_json(json.loads(json.dumps(preparation.to_json(), allow_nan=False)))
        == preparation
    )
    assert np.isfinite(encoded(preparation, cells).values).all()


@pytest.mark.parametrize(
    "change",
    [{"deviation": 0}, {"mean": "1"}, {"kind": "image"}, {"cycles": ["eon"]}, {"categories": "ab"}, {"z": 1}],
)
def test_a_damaged_preparation_is_noticed(change):
    value = fitted(["1", "2.5"])[0].to_json()
    value["columns"][0] |= change
    with pytest.raises((ValueError, TypeError)):
        TablePreparation.from_json(value)


def test_a_missing_column_is_named():
    with pytest.raises(HowdahError, match="lacks the column 'x'; its columns are 'other'"):
        fitted(["1", "2.5"])[0].encode(pa.record_batch({"other": [1.0]}))

import io
import math
from contextlib import suppress
from datetime import datetime

from hypothesis import given
from hypothesis import strategies as st

from trimtab.errors import BadInput
from trimtab.journal.csv_numbers import Column, Numbers
from trimtab.journal.csv_sheet import Sheet
from trimtab.journal.csv_times import Times

COLUMN = Column("room")


@given(
    st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=4),
    st.sampled_from([".0f", ".3f", ",.0f", ",.2f", ",.3f", "e"]),
    st.sampled_from([(",", ",."), ("\t", ",."), ("\t", ".,"), (";", ".,"), (";", " ,"), (";", "'.")]),
)
def test_one_plain_number_settles_all_the_others(values, style, form):
    delimiter, marks = form
    cells = [format(value, style).translate(str.maketrans(",.", marks)) for value in values]
    numbers = Numbers([COLUMN], delimiter)
    for cell in [*cells, f"0{marks[1]}5"]:
        numbers.survey([cell])
    assert [numbers.read([cell])[0] for cell in cells] == [
        float(format(value, style).replace(",", "")) for value in values
    ]


@given(
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2040, 1, 1)), min_size=1, max_size=3),
    st.sampled_from(
        [
            "%d/%m/%Y %H:%M:%S",
            "%m/%d/%Y %I:%M:%S %p",
            "%d.%m.%y %H:%M:%S",
            "%Y/%m/%d %H:%M:%S",
            "%d-%b-%Y %X",
            "%c",
        ]
    ),
)
def test_a_time_is_read_rightly_or_refused_never_misread(moments, style):
    times = Times()
    for moment in moments:
        times.survey(moment.strftime(style))
    for moment in moments:
        try:
            assert times.read(moment.strftime(style)) == moment.replace(microsecond=0, fold=0).timestamp()
        except ValueError as error:
            assert "--day-first" in str(error) and all(moment.day <= 12 for moment in moments)


@given(st.text("0123456789 .,:/-+eTZ'%JanPM²٣", max_size=24) | st.text(max_size=10))
def test_any_cell_gives_a_number_or_an_error_that_names_it(cell):
    numbers, times = Numbers([COLUMN], ";"), Times()
    numbers.survey([cell])
    times.survey(cell)
    for read, named in (lambda: numbers.read([cell])[0], "room = "), (lambda: times.read(cell), "the time"):
        try:
            assert isinstance(read(), float)
        except ValueError as error:
            assert str(error).startswith(named)


@given(st.lists(st.sampled_from(["room", ",", ";", '"', "\n", "\r", "\0", " ", "1", "(", ")"]), max_size=20))
def test_any_text_gives_full_rows_or_a_message(pieces):
    file = io.StringIO("".join(pieces), newline=None)
    file.name = "log.csv"
    with suppress(BadInput):
        sheet = Sheet(file, [COLUMN], ["room"], lambda characters: None)
        assert all(len(row) > sheet.places["room"] for _, row in sheet.rows())


def test_a_time_of_day_alone_is_no_date():
    assert math.isnan(Times().read("14:45:10"))

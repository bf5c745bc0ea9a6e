"""Delimited text: its layout, the choice of readings and the conversion."""

import csv
import datetime
import gzip
import io
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import SparkSession

from simspark.errors import InputError
from simspark.numerics.times import TimeColumn, to_seconds
from simspark.options.base import Wanted
from simspark.spark.failures import failures_explained
from simspark.spark.scan import Scan
from simspark.storage.read.inputs import read_input
from simspark.storage.read.options import ReadOptions

pytestmark = pytest.mark.usefixtures("spark")

RATINGS = Wanted(text=("user", "movie"), numbers=("rating",))
EVERYTHING = Wanted(infer_others=True)
CLEAN = [("1", "007", 4.5), ("1", "7", 3.0), ("2", "007", 1.0)]


def read_path(path, wanted, where=None, **options):
    with failures_explained():
        df = read_input(SparkSession.getActiveSession(), str(path), ReadOptions.parse(options), wanted, where)
        return Scan(df, df.columns).collect()


def read_files(files, wanted=RATINGS, where=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(folder, wanted, where, **options)


def read(content, wanted=RATINGS, where=None, name="in.csv", **options):
    return read_files({name: content}, wanted, where, **options)


def tuples(table):
    return list(zip(*table.to_pydict().values(), strict=True))


def one_column(cells, role, **options):
    content = "key;x\n" + "".join(f"k;{cell}\n" for cell in cells)
    return read(content, Wanted(**{role: ("x",)}), **options)["x"].to_pylist()


@pytest.mark.parametrize(
    "content",
    [
        "user,movie,rating\n1,007,4.5\n1,7,3\n2,007,1",
        "user;movie;rating\n1;007;4,5\n1;7;3,0\n2;007;1,0\n",
        "user\tmovie\trating\r\n1\t007\t4,5\r\n1\t7\t3\r\n2\t007\t1\r\n",
        "user::movie::rating\n1::007::4.5\n1::7::3\n2::007::1\n",
        "user|movie|rating\n1|007|4,5\n1|7|3,0\n2|007|1,0\n",
        "user|movie|rating\r1|007|4.5\r1|7|3\r2|007|1\r",
        "user movie rating\n1 007 4.5\n1 7 3\n2 007 1\n",
        "user  movie  rating\n   1    007     4.5\n   1      7     3  \n   2    007     1\n",
        '\ufeff"user","movie","rating"\n"1","007","4.5"\n"1", "7" ,"3"\n"2","007","1"\n',
        "\n\nuser,movie,rating\n\n1,007,4.5\n,,\n1,7,3\n  \n2,007,1\n\n",
        "Ratings by user, movie and rating\nOf: today\n\nuser,movie,rating\n1,007,4.5\n1,7,3\n2,007,1\n",
        "Ratings;;\n;;\nuser;movie;rating\n1;007;4,5\n1;7;3\n2;007;1\n",
        "sep=;\nuser;movie;rating\n1;007;4,5\n1;7;3\n2;007;1\n",
        " USER , Movie,rating \n1, 007, 4.5\n1, 7, 3\n2, 007, 1\n",
        "user,movie,rating\n1,007,4.5,\n1,7,3,\n2,007,1,\n",
        "user,movie,rating,\n1,007,4.5,\n1,7,3,\n2,007,1,\n",
        "user,movie,rating\n1,007,4.5\nuser,movie,rating\n1,7,3\n2,007,1\n",
    ],
)
@pytest.mark.parametrize("wanted", [RATINGS, Wanted(text=("movie",), infer_others=True), EVERYTHING])
def test_files_as_people_save_them(content, wanted):
    table = read(content, wanted)
    assert [name.casefold() for name in table.column_names] == ["user", "movie", "rating"]
    assert [(str(user), movie, rating) for user, movie, rating in tuples(table)] == CLEAN


def test_gzip_and_other_encodings():
    content = "user,movie,rating\nZoë,€,1\n"
    assert tuples(read(gzip.compress(content.encode()), name="part-0.gz")) == [("Zoë", "€", 1)]
    for encoding in ("cp1252", "utf-16"):
        assert tuples(read(content.encode(encoding), encoding=encoding)) == [("Zoë", "€", 1)]
        with pytest.raises(InputError, match="--encoding"):
            read(content.encode(encoding))


def test_a_headerless_file_keeps_its_first_row_or_is_refused():
    content = "1::007::4.5\n1::7::3\n2::007::1\n"
    assert tuples(read(content, names="user,movie,rating")) == CLEAN
    for wanted in (RATINGS, EVERYTHING):
        with pytest.raises(InputError, match=r"no header.*--names"):
            read(content, wanted)


def test_names_over_a_header():
    body = "\n1,007,4.5\n1,7,3\n2,007,1\n"
    assert tuples(read("User,Movie,Rating" + body, names="user,movie,rating")) == CLEAN
    assert tuples(read("u,m,r" + body, names="user,movie,rating", skip_rows=1)) == CLEAN
    with pytest.raises(InputError, match="--skip-rows 1"):
        read("u,m,r" + body, names="user,movie,rating")


def test_skip_rows_settles_a_header_of_numbers():
    assert read("2019,2020\n1,2\n", EVERYTHING, skip_rows=0).to_pylist() == [{"2019": 1, "2020": 2}]


@pytest.mark.parametrize(
    ("rows_given", "message"),
    [
        ("1,2,3\n1,2\n", "Line 3 of .*in.csv has 2 cells where the header has 3"),
        ("1,2,3\n1,2,4,5\n", "Line 3 of .*in.csv has 4 cells"),
        ('1,"2,3\n1,2,3\n', "Line 2 of .*in.csv has unpaired quotes"),
        ("1,2,3\n1,2,good\n", "Column 'rating' must hold numbers, and holds 'good'"),
        ('1,2,"1,5"\n', "'1,5', which is ambiguous.*--decimal"),
    ],
)
def test_faults_are_named(rows_given, message):
    with pytest.raises(InputError, match=message):
        read("user,movie,rating\n" + rows_given)


def test_a_fault_far_down_has_the_right_line_number(monkeypatch):
    monkeypatch.setattr("simspark.storage.read.text.parsing.BLOCK_BYTES", 50)
    monkeypatch.setattr("simspark.storage.read.text.fetching._PART_BYTES", 500)
    with pytest.raises(InputError, match="Line 602 "):
        read("user,movie,rating\n" + '1,2,3\n1,"a\nb",3\n' * 200 + "1,2\n")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,5", "2"], {}, [1.5, 2]),
        (["1,500", "2,5"], {}, [1.5, 2.5]),
        (["1,500", "2.5"], {}, [1500, 2.5]),
        (["1.500", "2,5"], {}, [1500, 2.5]),
        (["1.500", "2"], {}, [1.5, 2]),
        (["1,500"], {"decimal": ","}, [1.5]),
        (["1,500"], {"decimal": "."}, [1500]),
        (["1.234.567,5", "1 234,5", "-1,5e2"], {}, [1234567.5, 1234.5, -150]),
        (["1,234,567", "+3"], {}, [1234567, 3]),
        (["NA", "null", "", "N/A", "1e3", "inf"], {}, [None, None, None, None, 1000, float("inf")]),
        (["9007199254740993", "+007"], {}, [9007199254740993, 7]),
    ],
)
def test_numbers(cells, options, expected):
    assert one_column(cells, "numbers", **options) == expected


@pytest.mark.parametrize(
    ("cells", "options"), [(["1,500", "2"], {}), (["1,5", "2.5", "1.500"], {}), (["1,5"], {"decimal": "."})]
)
def test_doubtful_numbers_are_refused(cells, options):
    with pytest.raises(InputError, match="--decimal"):
        one_column(cells, "numbers", **options)


def test_inference_keeps_codes_as_text():
    assert one_column(["02134", "98178"], "inferred") == ["02134", "98178"]
    assert one_column(["1", "C2"], "inferred") == ["1", "C2"]
    assert one_column(["1" * 20], "inferred") == ["1" * 20]
    assert one_column(["TRUE", "false", ""], "inferred") == [True, False, None]


@pytest.mark.parametrize("odd", ["12kg", "#DIV/0!"])
def test_a_stray_cell_does_not_turn_numbers_into_text(odd):
    content = "key,x\n" + "".join(f"k,{cell}\n" for cell in [*range(52), odd])
    with pytest.raises(InputError, match=f"'x' is numbers but for 1 cell, such as '{odd}'.*--columns"):
        read(content, EVERYTHING)
    assert read(content, Wanted(inferred=("key",)))["x"][-1].as_py() == odd


def test_codes_of_one_length_may_have_a_letter():
    content = "code\n" + "".join(f"{cell}\n" for cell in [*range(85100, 85152), "85123A"])
    assert read(content, EVERYTHING)["code"].type == pa.string()


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        (["10", "10.0", "A7"], ["10", "10", "A7"]),
        (["Tin spoon", "Tin\xa0spoon"], ["Tin spoon"] * 2),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        (["85123A", "85123a"], ["85123A", "85123a"]),
    ],
)
def test_one_id_has_one_spelling(cells, ids):
    files = {f"{at}.csv": f"id,x\n{cell},1\n" for at, cell in enumerate(cells)}
    assert read_files(files, Wanted(text=("id",), ids=("id",)))["id"].to_pylist() == ids


def test_missing_text():
    assert one_column(["17850", "NA", "null", "", "None"], "text") == ["17850", None, None, None, "None"]
    assert one_column(["ZA", "NA", ""], "text") == ["ZA", "NA", None]


def test_a_column_in_where_is_inferred():
    content = "user,movie,rating,Quantity,other\n1,2,3,-4,5\n"
    assert tuples(read(content, where="quantity > 0 and user <> 'x'")) == [("1", "2", 3, -4, "5")]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["2024-02-01 00:00:00"], {}),
        (["2024-02-01T01:00:00+01:00", "2024-02-13"], {}),
        (["20240201T000000"], {}),
        (["20240201"], {}),
        (["01/02/2024", "13/02/2024"], {}),
        (["2/1/2024 12:00 AM", "2/13/2024 1:00 PM"], {}),
        (["2/1/24", "2/13/24"], {}),
        (["01.02.2024"], {}),
        (["1 Feb 2024"], {}),
        (["01/02/2024"], {"date_order": "dmy"}),
    ],
)
def test_dates(cells, options):
    first = datetime.datetime(2024, 2, 1, tzinfo=datetime.UTC)
    times = one_column([*cells, "NA"], "times", **options)
    assert (times[0], times[-1], times.count(None)) == (first, None, 1)


@pytest.mark.parametrize("odd", ["0", "99991231", "20250231"])
def test_one_odd_cell_leaves_the_other_dates_alone(odd):
    times = one_column([*["20250131"] * 100, odd], "times")
    assert times == [*[datetime.datetime(2025, 1, 31, tzinfo=datetime.UTC)] * 100, None]


def test_epoch_times_are_seconds():
    cells = pa.array(one_column(["1706745600", "1706745600000"], "times"))
    assert to_seconds(cells, TimeColumn("x", "epoch")).tolist() == [1706745600] * 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024"], "--date-order"),
        (["2024-02-01", "soon"], "'soon'"),
        (["13/02/2024", "02/14/2024"], "one kind"),
        (["2024-02-01", "1706745600"], "one kind"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        one_column(cells, "times")


def test_files_are_matched_by_name_not_position(caplog):
    files = {
        "day=1/a.csv": "user,movie,rating\n1,007,4.5\n",
        "day=2/b.csv": "Rating;Mood;User;Movie\n3;ok;1;7\n",
    }
    assert tuples(read_files(files)) == [("1", "007", 4.5, None, "1"), ("1", "7", 3, "ok", "2")]
    assert not caplog.records
    assert read_files({"c.csv": "user,rating\n1,3\n"} | files)["movie"].to_pylist() == [None, "007", "7"]
    with pytest.raises(InputError, match=r"e\.csv has no column 'movie'"):
        read_files(files | {"e.csv": "user,rating\n1,3\n"})
    with pytest.raises(InputError, match="no column in common"):
        read_files(files | {"c.csv": "city,x\na,3\n"})


@pytest.mark.parametrize("reader", ["auto", "spark"])
@pytest.mark.parametrize("cell", ['a,"b"', "a\nb,c,d\ne"])
def test_a_large_file_is_read_in_parts(spark, tmp_path, monkeypatch, reader, cell):
    monkeypatch.setattr("simspark.storage.read.text.fetching._PART_BYTES", 1000)
    rows = [(str(number), cell, number % 5) for number in range(400)]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["A title"], ["user", "movie", "rating"], *rows])
    session = spark.newSession()
    session.conf.set("spark.sql.files.maxPartitionBytes", 3000)
    df = read_input(session, str(tmp_path), ReadOptions(reader=reader), RATINGS).df
    assert sorted(map(tuple, df.collect())) == sorted(rows)
    assert "\n" in cell or df.rdd.getNumPartitions() > 1


def test_sparks_reader_gives_the_bytes_back():
    content = "user,movie,rating\r\nZoë,Ċ\u0a00,1\r\n"  # two letters with a line feed's byte in UTF-16
    packed = {
        "a.csv.gz": gzip.compress,
        "b.csv.zst": lambda data: pa.compress(data, "zstd", True),
        "c.csv": bytes,
    }
    for encoding in ("utf-16", "utf-16-be"):
        files = {name: pack(content.encode(encoding)) for name, pack in packed.items()}
        assert tuples(read_files(files, encoding=encoding, reader="spark")) == [("Zoë", "Ċ\u0a00", 1)] * 3


def test_a_cut_off_file_is_named():
    packed = pa.compress("".join(f"{n},{n},3\n" for n in range(10**5)).encode(), "zstd", True)
    with pytest.raises(InputError, match=r"in\.zst.*rewrite"), failures_explained():
        read(packed[:-12], name="in.zst", names="user,movie,rating", reader="spark")
    with pytest.raises(InputError, match=r"in\.csv\.gz is not a whole gzip file"):
        read(gzip.compress(b"user,movie,rating\n" + b"1,2,3\n" * 99)[:-12], name="in.csv.gz")


def test_carried_columns_keep_their_spelling():
    content = "x,version,count,price,big\n1.10,1.10,3,2.5,1\n2,2,4,3.0,1e3\n"
    wanted = Wanted(numbers=("x",), carry_others=True)
    assert tuples(read(content, wanted)) == [(1.1, "1.10", 3, 2.5, "1"), (2, "2", 4, 3.0, "1e3")]


@pytest.mark.parametrize(("measures_others", "counts"), [(False, ["N/A", "3"]), (True, [None, 3])])
def test_a_carried_word_for_missing_stays_a_word(measures_others, counts):
    wanted = Wanted(numbers=("x",), infer_others=measures_others, carry_others=True)
    table = read("x,note,count,size\nN/A,N/A,N/A,\n2,,3,4\n3,null,3,5\n", wanted).to_pydict()
    assert (table["x"], table["note"], table["size"]) == ([None, 2, 3], ["N/A", None, "null"], [None, 4, 5])
    assert table["count"][:2] == counts


@pytest.mark.parametrize(
    ("last", "is_total"),
    [("Total;21;10,5", True), ("g;21;10,5", True), (";21;", True), ("Total;20;11", False)],
)
def test_a_row_of_totals_is_refused_unless_left_out(last, is_total):
    rows = "".join(f"r{n};{n};{n / 2}\n" for n in range(1, 7)).replace(".", ",")
    content = f"row;x;y\n{rows}{last}\n"
    assert read(content, EVERYTHING, where="row like 'r%'").num_rows == 7
    for where in (None, "x > 0") if is_total else ():
        with pytest.raises(InputError, match=r"in\.csv is the sum of the others: its x is 21"):
            read(content, EVERYTHING, where)
    assert is_total or read(content, EVERYTHING).num_rows == 7


def test_stray_and_escaped_quotes():
    def users(lines, separator=","):
        return read(f"user,movie,rating\n{lines}\n".replace(",", separator))["user"].to_pylist()

    assert users('"C:\\",a,1\n5" nail,a,1') == ["C:\\", '5" nail']
    assert users('"C:\\\\",a,1\n"a \\"b\\"",c,1') == ["C:\\", 'a "b"']
    assert users('"Weird Al" Y,a,1\n"a ""b""",a,1\n"c,a,1', "\t") == ['"Weird Al" Y', 'a "b"', '"c']
    assert users('"a,b",c,1', "::") == ["a::b"]


def test_only_a_backslash_before_a_quote_escapes():
    line = r'C:\temp,"a \"b\" \\host\c",1'
    assert tuples(read(f"user,movie,rating\n{line}\n")) == [(r"C:\temp", r'a "b" \\host\c', 1)]


def test_a_separator_in_doubt_is_not_guessed():
    with pytest.raises(InputError, match="give --separator"):
        read("a;b\n1;2;3\n1;2\n1\n", EVERYTHING)


def test_one_column_is_not_split():
    assert read("y\n1,5\n2,5\n", Wanted(numbers=("y",)))["y"].to_pylist() == [1.5, 2.5]
    assert read("city\nNew York\nSan Jose\n", EVERYTHING)["city"].to_pylist() == ["New York", "San Jose"]


def test_odd_column_names_are_kept():
    assert read(",a.b,c d,`e`,a.b\n0,1,2,3,4\n", EVERYTHING).column_names == [
        "_c0",
        "a.b",
        "c d",
        "`e`",
        "a.b_4",
    ]


@given(
    st.lists(
        st.tuples(*[st.text('ab ,;:"\n\té', max_size=6).map("<{}>".format)] * 2), min_size=1, max_size=8
    ),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_comes_back(cells, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("user", "movie"), *cells])
    assert tuples(read(file.getvalue(), Wanted(text=("user", "movie")))) == cells


@pytest.mark.parametrize(
    ("pattern", "options", "shape"),
    [
        ("book-crossing/*.csv", {"names": "user,book,rating", "encoding": "latin-1"}, (39268, 3)),
        ("filmtrust/ratings.txt", {"names": "user,film,rating"}, (35497, 3)),
        ("movietweetings/ratings.dat", {"names": "user,movie,rating,time"}, (100000, 4)),
        ("movietweetings/movies.dat", {"names": "movie,title,genres"}, (10506, 3)),
        ("lastfm/user_artists.dat", {}, (92834, 3)),
        ("lastfm/artists.dat", {}, (17632, 4)),
        ("king-county/*.csv", {}, (21613, 21)),
    ],
)
def test_public_files_with_quirks(real_data, pattern, options, shape):
    assert read_path(real_data / pattern, EVERYTHING, **options).shape == shape


@pytest.mark.parametrize("folder", ["flower", "nist", "online-retail", "usedcars"])
def test_plain_public_files_load_without_flags(real_data, folder):
    for path in sorted((real_data / folder).glob("*.csv")):
        with path.open(newline="") as file:
            header, *body = csv.reader(file)
        table = read_path(path, EVERYTHING)
        assert (table.column_names, table.num_rows) == (header, len(body))


def test_dates_that_where_names_are_never_compared_as_text():
    content = "user,movie,rating,sold\n1,7,3,12/1/2010\n"
    with pytest.raises(InputError, match="--date-order"):
        read(content, where="sold > '2011'")
    [sold] = read(content, where="sold > '2011'", date_order="mdy")["sold"].to_pylist()
    assert sold.date() == datetime.date(2010, 12, 1)


@pytest.mark.parametrize("spelling", ["2010-12-{}", "{}/12/2010", "{} Dec 2010", "2010-12-{} 00:30Z"])
def test_where_on_a_time_column_picks_the_day_that_spark_would(spark, tmp_path, spelling):
    rows = "".join(f"{day},{spelling.format(day)}\n" for day in (13, 14, 15))
    (path := tmp_path / "in.csv").write_text(f"day,sold\n{rows}")
    wanted, where = Wanted(numbers=("day",), times=("sold",)), "sold >= '2010-12-14' and sold < '2010-12-15'"
    table = read_input(spark, str(path), ReadOptions(), wanted, where).where(where)
    expected = [15 if "Z" in spelling else 14]  # the tests' session lies west of Greenwich
    assert Scan(table, ["day"]).collect()["day"].to_pylist() == expected
    assert [row.day for row in table.df.collect()] == expected

import gzip

import pandas as pd
import pytest

import kgcausal as kc
from kgcausal.base.errors import DataError, EditError
from kgcausal.io import text
from kgcausal.io.edits import read_edits
from kgcausal.io.lists import spreadsheet_csv

CLEAN = "user,item,rating,timestamp\n007,NA,3.5,86400\n8,café,4,1209600\n"
EXPECTED = [["007", "NA", 3.5, 86400.0], ["8", "café", 4.0, 1209600.0]]


def loaded(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    graph = kc.load(folder, **options)
    return graph.train.table(graph.users, graph.items).to_numpy().tolist()


def dated(first, second):
    return CLEAN.replace("86400", first).replace("1209600", second)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("interactions.csv", CLEAN),
        ("Train.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("train.csv", CLEAN.replace("\n", "\r")),
        ("train.tsv", CLEAN.replace(",", "\t")),
        ("train.csv.gz", gzip.compress(CLEAN.encode())),
        ("train.csv", CLEAN.replace(",", ";").replace(".", ",")),
        ("train.csv", CLEAN.replace("3.5", '"3,5"')),
        ("train.csv", "Ratings, exported\n\n" + CLEAN.replace("\n8", "\n\n,,,\n \n8") + "\n\n"),
        ("train.csv", CLEAN.replace("user,item,rating", "User ID,itemId,RATING")),
        ("train.csv", CLEAN.replace(",", ", ").replace("\n", ",\n")),
        ("train.csv", "," + CLEAN.replace("\n007", "\n0,007").replace("\n8", "\n1,8")),
        ("train.csv", dated("1970-01-02", "1970-01-15T00:00:00Z")),
        ("train.csv", dated("02/01/1970", "15/01/1970")),
        ("train.csv", dated("1/2/1970", "1/15/1970")),
        ("train.csv", dated('"86,400"', '"1,209,600.0"')),
        ("train.csv", dated("2 January 1970", '"Jan 15, 1970"')),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, name, content):
    assert loaded(tmp_path, name, content) == EXPECTED


@pytest.mark.parametrize("zipped", [False, True])
def test_parquet(tmp_path, zipped):
    content = pd.DataFrame(EXPECTED, columns=CLEAN.split("\n")[0].split(",")).to_parquet()
    name = "train.parquet" + ".gz" * zipped
    assert loaded(tmp_path, name, gzip.compress(content) if zipped else content) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(tmp_path, encoding):
    with pytest.raises(DataError, match="--encoding"):
        loaded(tmp_path, "train.csv", CLEAN.encode(encoding))
    assert loaded(tmp_path, "train.csv", CLEAN.encode(encoding), encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train.csv", "", "is empty"),
        ("train.csv", "user,item\n", "is empty"),
        ("train.csv", "user,item", "is empty"),
        ("train.csv", "user,film\n1,2\n", "has no 'item' column.* has user, film"),
        ("train.csv", "user,item\n1,2\n\n3,\n", "row 4: item is empty"),
        ("train.csv", "user,item\n1,2\n \n3,\n", "row 4: item is empty"),
        ("train.csv", "user,item\n1,2\n3,4,5\n", "row 3: 3 cells"),
        ("train.csv", 'user,item\n1,"2\n3,4\n5,6\n', "row 2: .*quote"),
        ("train.csv", CLEAN + "Total,2,7.5,\n", "row 4: .* totals"),
        ("train.csv", CLEAN.replace("3.5", "x"), "row 2: rating 'x' is not a number"),
        ("train.csv", dated("03/04/2020", "05/06/2020"), "row 2: .* day or month first"),
        ("train.csv", dated("13/04/2020", "04/13/2020"), "row 3: .* month first"),
        ("train.csv", dated("5", "soon"), "row 3: .* numbers or dates throughout"),
        ("train.csv", dated("2020-01-01", "soon"), "row 3: .* neither a number nor a date"),
        ("train.csv", CLEAN.replace("3.5", '"1,234"'), "row 2: .* thousands"),
        ("train.csv", 'user,item,note\n1,2,"a\n3,4,b\n', "row 2: .*quote"),
        ("train.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        ("train.parquet", "user,item\n", "cannot be read"),
    ],
)
def test_a_bad_table_gets_its_file_row_and_cause(tmp_path, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        loaded(tmp_path, name, content)


def test_ids_that_pandas_wrote_as_floats_match_and_other_mismatches_are_noted(tmp_path):
    (tmp_path / "attributes.csv").write_text("item,relation,value\n50.0,version,2.0\n")
    (tmp_path / "users.csv").write_text("user,age\nu7,30\n")
    loaded(tmp_path, "train.csv", "user,item\n7,50\n")
    graph = kc.load(tmp_path)
    assert graph.attributes_of(50) == [("version", "2.0")]
    assert graph.notes == ("users.csv: users, not one of them in train: 1",)


def test_folders(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        kc.load(tmp_path / "nowhere")
    with pytest.raises(DataError, match="no interactions or train"):
        kc.load(tmp_path)
    (tmp_path / "features").mkdir()
    (tmp_path / "features" / "audio.csv").write_text("item,a,b\nx,1,2.5\n")
    (tmp_path / "atributes.csv").write_text("item,relation,value\n")
    loaded(tmp_path, "train.csv", CLEAN)
    graph = kc.load(tmp_path)
    assert graph.features["audio"][graph.items.position("x")].tolist() == [1, 2.5]
    assert "atributes.csv: not read" in graph.notes[0]
    with pytest.raises(DataError, match="same table"):
        loaded(tmp_path, "interactions.csv", CLEAN)


EDIT = '{"op": "remove", "user": 7, "item": "50"}'


@pytest.mark.parametrize(
    "content",
    [f"[{EDIT},\n {EDIT}]", f"\ufeff{EDIT}\r\n\r\n{EDIT}\r\n", f'{{"edits": [{EDIT}]}}\n' * 2],
)
def test_edits_as_json_lines_or_explanations(tmp_path, content):
    (tmp_path / "edits").write_text(content, encoding="utf-8")
    expected = {"op": "remove", "user": "7", "item": "50"}
    assert [edit.to_dict() for edit in read_edits(tmp_path / "edits")] == [expected] * 2


@pytest.mark.parametrize("bad", ["{oops", '{"op": "remove"}', "3", "[" * 100_000])
def test_a_bad_edit_gets_its_line(tmp_path, bad):
    (tmp_path / "edits").write_text(f"{EDIT}\n{bad}")
    with pytest.raises(EditError, match="edits, line 2"):
        read_edits(tmp_path / "edits")


def test_ids_stay_text_in_a_spreadsheet():
    lists = pd.DataFrame(
        {"user": ["=1+1", "-5", "'=1+1"], "item": ["@a", "-x", "b"], "score": -1.5}
    )
    assert spreadsheet_csv(lists).split("\n")[1:4] == [
        "'=1+1,'@a,-1.5",
        "-5,'-x,-1.5",
        "''=1+1,b,-1.5",
    ]


@pytest.mark.parametrize(
    ("content", "option", "arguments"),
    [
        (dated("02/01/1970", "1970/01/15"), {"day_first": True}, ["--day-first"]),
        (dated("01/02/1970", "1970-01-15"), {"day_first": False}, ["--month-first"]),
        (dated('"86,400"', '"1,209,600"'), {"decimal": "."}, ["--decimal", "."]),
        (CLEAN.replace("3.5", '"3,500"'), {"decimal": ","}, ["--decimal", ","]),
    ],
)
def test_an_ambiguous_cell_names_the_option_that_settles_it(
    run, tmp_path, content, option, arguments
):
    with pytest.raises(DataError, match=f"row 2: .*{arguments[0]}"):
        loaded(tmp_path, "train.csv", content)
    assert loaded(tmp_path, "train.csv", content, **option) == EXPECTED
    run("inspect", tmp_path / "train.csv", *arguments)


def test_rows_keep_their_numbers_and_quotes_their_lines_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 16)
    lines = "user,item,note\n" + "".join(f'u,{n},"a\nlong\nnote ""{n}"""\n\n' for n in range(9))
    assert loaded(tmp_path, "train.csv", lines) == [
        ["u", f"{n}", f'a\nlong\nnote "{n}"'] for n in range(9)
    ]
    with pytest.raises(DataError, match="row 20: item is empty"):
        loaded(tmp_path, "train.csv", lines + "u,,x\n")


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("train.csv", lambda: b"x" * 2**25, "a line of over"),
        ("train.csv", lambda: b"user,item" + b",x" * 60_000, "over 50,000 columns"),
        (
            "train.csv.gz",
            lambda: gzip.compress(CLEAN.encode() + (b" " * 999 + b"\n") * 40_000),
            "unpacks to over",
        ),
    ],
)
def test_input_past_a_limit_is_refused(tmp_path, name, make, message):
    with pytest.raises(DataError, match=message):
        loaded(tmp_path, name, make())


def test_what_is_not_read_or_is_no_positive_is_noted(tmp_path):
    (tmp_path / "items.csv").write_text("item,title,genre\na,A,War\n")
    loaded(tmp_path, "train.csv", "user,item,rating\nu,a,1\nu,b,0\n")
    assert kc.load(tmp_path).notes == (
        "items.csv: columns that no graph.toml maps: genre",
        "train.csv: rows with a rating of 0 or less, which are no positives: 1",
    )

import tomllib

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_graph, rows, write

import kgcausal as kc
from kgcausal.base.errors import DataError

PLAYS = "user,item\nu,a\nu,b\nv,c\n"
KG = "head,relation,tail\ne1,by,p\ne2,by,p\np,from,x\nfar,from,y\n"


def items(tmp_path, table, **attributes):
    write(tmp_path, p__csv=PLAYS, i__csv=table)
    manifest = {"interactions": "p.csv", "items": {"file": "i.csv", "attributes": attributes}}
    return [
        (item, value) for item, _, value in rows(kc.load(tmp_path, manifest=manifest), "attributes")
    ]


@pytest.mark.parametrize(
    ("cells", "recoding", "expected"),
    [
        (["Action|Comedy", " Comedy | ", ""], {"split": "|"}, "a Action,a Comedy,b Comedy"),
        (["1994", "2000", "NA"], {"width": 10}, "a 1990 to 1999,b 2000 to 2009"),
        (["0.3", "-0.05", ""], {"width": 0.1}, "a 0.3 to under 0.4,b -0.1 to under 0"),
        (["9", "10", "20"], {"bins": [10, 20]}, "a under 10,b 10 to 19,c 20 or more"),
        (["1", "2", "3"], {"bins": 2}, "a under 2,b 2 or more,c 2 or more"),
        (["X (1994)", "Y", ""], {"pattern": r"\((\d+)\)"}, "a 1994"),
        (["1", "2", "?"], {"names": {"1": "one", "?": ""}}, "a one,b 2"),
        (["5", "?", ""], {"width": 1, "names": {"?": ""}}, "a 5"),
    ],
)
def test_cells_become_values(tmp_path, cells, recoding, expected):
    table = "item,X\n" + "".join(
        f"{item},{cell}\n" for item, cell in zip("abc", cells, strict=True)
    )
    assert items(tmp_path, table, x=recoding) == [
        tuple(one.split(" ", 1)) for one in expected.split(",")
    ]


def test_flags_and_parquet_lists(tmp_path):
    flags = {"flags": ["genre_War", "Crime"]}
    found = items(tmp_path, "item,genre_War,Crime\na,1,0\nb,TRUE,yes\n", genre=flags)
    assert found == [("a", "War"), ("b", "Crime"), ("b", "War")]
    with pytest.raises(DataError, match=r"i.csv, row 2: Crime '7' is no flag"):
        items(tmp_path, "item,genre_War,Crime\na,1,7\n", genre=flags)
    with pytest.raises(DataError, match=r"i.csv, row 3: x 'old' is not a number"):
        items(tmp_path, "item,x\na,1\nb,old\n", x={"bins": 2})
    pd.DataFrame({"item": ["a", "b"], "tags": [["x", "y"], []]}).to_parquet(tmp_path / "i.parquet")
    manifest = {"interactions": "p.csv", "items": {"file": "i.parquet", "attributes": ["tags"]}}
    assert kc.load(tmp_path, manifest=manifest).attributes_of("a") == [("tags", "x"), ("tags", "y")]


def test_columns_a_split_and_a_threshold(tmp_path):
    write(
        tmp_path,
        r__txt="who;user_id;sku;stars;part\nu;9;007;5;0\nu;9;NA;1;0\nv;9;007;4;2\n",
        graph__toml='min_rating = 4\n[interactions]\nfile = "r.txt"\n'
        'columns = { user = "who", item = "sku", rating = "stars" }\n'
        'split = { column = "part", train = 0, test = 2 }',
    )
    graph = kc.load(tmp_path)
    assert (graph.history("u"), graph.test["user"].tolist()) == (["007"], ["v"])
    assert "r.txt: rows rated under 4, which are no positives: 1" in graph.notes
    assert len(kc.load(tmp_path / "graph.toml", min_rating=1).train) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[interactions", "not TOML.*"),
        ("", "either .interactions. or .train."),
        ('interaction = "p.csv"', "unknown setting 'interaction': use .*interactions"),
        ('[interactions]\nfile = "p.csv"\ncolums = {}', "interactions: unknown setting 'colums'"),
        ("[interactions]\nformat = 'table'", "interactions.file is required"),
        ('interactions = "gone.csv"', "gone.csv does not exist"),
        ('interactions = "https://example.org/p.csv"', "fetches nothing"),
        ('encoding = "klingon"\ninteractions = "p.csv"', "no known encoding"),
        ('interactions = { file = "p.csv", columns = { user = "who" } }', "no column 'who'"),
        ('interactions = "p.csv"\nitems = { file = "p.csv", attributes = ["x"] }', "no column 'x'"),
        ('interactions = "p.csv"\n[items]\nfile = "p"\nattributes.x.pattern = "("', "no regular"),
        ("x = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "over the limit"),
    ],
    ids=range(13),
)
def test_a_bad_manifest_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        kc.load(write(tmp_path, p__csv=PLAYS, graph__toml=text))


def linked(tmp_path, links, kg=KG, **more):
    write(tmp_path, p__csv=PLAYS, kg__csv=kg, links__csv=f"item,entity\n{links}")
    knowledge = {"file": "kg.csv", **({"links": "links.csv"} if links else {}), **more}
    return kc.load(tmp_path, manifest={"interactions": "p.csv", "knowledge": knowledge})


def test_triples_need_no_link_table(tmp_path):
    graph = linked(tmp_path, "", KG.replace("e1", "a").replace("e2", "b"))
    assert rows(graph, "attributes") == [("a", "by", "p"), ("b", "by", "p")]
    assert rows(graph, "triples") == [("p", "from", "x")]
    with pytest.raises(DataError, match=r"says nothing of any item .* give links"):
        linked(tmp_path, "")


def test_links_are_checked_once_and_unlinked_items_stay(tmp_path):
    graph = linked(tmp_path, "a,e1\nb,e1\nnew,e2\n")
    assert (list(graph.items), len(graph.train)) == (["a", "b", "c", "new"], 3)
    assert (
        "links.csv: items that share an entity with an earlier one, first in row 3: 1"
        in graph.notes
    )
    assert "links.csv: items that no other table has, first in row 4: 1" in graph.notes
    with pytest.raises(DataError, match=r"links.csv, row 3: item 'a' is already linked"):
        linked(tmp_path, "a,e1\na,e2\n")


def test_relations_can_be_chosen_and_recoded(tmp_path):
    kg = KG + "e1,year,1994\n"
    links = "a,e1\n"
    assert rows(
        linked(tmp_path, links, kg, relations=["year"], recode={"year": {"width": 10}}),
        "attributes",
    ) == [("a", "year", "1990 to 1999")]
    graph = linked(tmp_path, links, kg, exclude=["year"], hops=1)
    assert (rows(graph, "attributes"), rows(graph, "triples")) == ([("a", "by", "p")], [])
    for key in ("relations", "exclude"):
        with pytest.raises(DataError, match="'yaer'"):
            linked(tmp_path, links, kg, **{key: ["yaer"]})


def test_a_held_out_pair_does_not_stay_in_the_graph_under_another_relation(tmp_path):
    write(
        tmp_path,
        train__csv=PLAYS,
        test__csv="user,item\nv,a\n",
        attributes__csv="item,relation,value\na,likedBy,v\na,genre,War\n",
        kg__csv="head,relation,tail\nv,likes,a\na,by,p\n",
    )
    graph = kc.load(tmp_path)
    assert graph.attributes_of("a") == [("genre", "War")]
    assert "repeat an interaction: 1" in graph.notes[-1]
    graph = kc.load(
        tmp_path, manifest={"train": "train.csv", "test": "test.csv", "knowledge": "kg.csv"}
    )
    assert graph.attributes_of("a") == [("by", "p")]


def test_numbers_name_users_only_where_they_repeat_interactions(world):
    plays = world.tables["interactions"][["user", "item"]]
    shuffled = np.random.default_rng(0).permutation(plays["user"])
    for values, kept in ((plays["user"], False), (shuffled, True)):
        attributes = plays[["item"]].assign(relation="r", value=values)
        graph = kc.KnowledgeGraph.from_tables(plays, attributes=attributes)
        assert len(graph.item_attributes) == kept * len(attributes.drop_duplicates())


def test_init_drafts_a_manifest_for_files_as_people_have_them(run, tmp_path):
    films = pd.DataFrame(
        {
            "Product No": range(100, 130),
            "Name": [f"Film {n}" for n in range(30)],
            "Genres": ["Action|Comedy", "Drama", "Action"] * 10,
            "Director": ["Lee, Ang", "Varda, Agnès"] * 15,
            "Year": range(1980, 2010),
            "Price": np.arange(30) + 0.5,
            "Blurb": [f"Words about film {n}" for n in range(30)],
            "is_new": [0, 1] * 15,
        }
    )
    write(
        tmp_path,
        films__csv=films.to_csv(index=False, sep=";", decimal=","),
        orders__csv="Export\n\nCustomer,Product No,Stars,Date\n"
        + "".join(f"c{n % 7},{100 + n % 30},4,2020-01-{1 + n % 28:02}\n" for n in range(60)),
        people__csv="id,gender\n" + "".join(f"c{n},{'FM'[n % 2]}\n" for n in range(7)),
        notes__txt="Nothing to see here.\n",
    )
    printed = run("init", tmp_path)
    assert "no two rows agree: Blurb" in printed.out
    graph = kc.load(tmp_path)
    assert graph.attributes_of(100) == [
        ("Director", "Lee, Ang"),
        ("Genres", "Action"),
        ("Genres", "Comedy"),
        ("Price", "under 6.5"),
        ("Year", "1980 to 1989"),
    ]
    assert (graph.title(101), list(graph.train.data)) == ("Film 1", ["rating", "timestamp"])
    assert rows(graph, "users")[0] == ("c0", "F")
    assert "exists" in run("init", tmp_path, status=2).err
    assert tomllib.loads((tmp_path / "graph.toml").read_text()) == tomllib.loads(printed.out)


@pytest.mark.parametrize("name", ["games", "games-triples", "games-turtle"])
def test_init_finds_the_sample_graphs(run, games, tmp_path, name):
    run("init", games.parent / name, "--out", tmp_path / "draft.toml")
    assert_same_graph(kc.load(tmp_path / "draft.toml"), kc.load(games), skip=["users"])


def test_init_reads_a_table_without_a_header(run, tmp_path):
    run("init", write(tmp_path, r__txt="1 1 2\n1 2 3.5\n"))
    assert rows(kc.load(tmp_path), "train") == [("1", "1", 2), ("1", "2", 3.5)]
    assert (
        "looks like interactions"
        in run("init", write(tmp_path / "x", a__csv="a,b\nx,y\n"), status=2).err
    )

import gzip
import json

import pandas as pd
import pytest
import rdflib
from helpers import assert_same_graph, random_tables, rows, write

import kgcausal as kc
from kgcausal.base.errors import DataError

PREFIXES = """@prefix : <http://e.org/> . @prefix film: <http://e.org/film/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
"""
FILMS = """film:1 a :Film ; rdfs:label "Der Sturm"@de, "The \\"Storm\\""@en-GB ; :director :lee .
film:2 a :Film ; :director :lee ; :year 1994 .
:lee rdfs:label "Ang Lée" ; :country :Taiwan .
:stranger :country :Peru .
"""
EXPECTED = [("1", "director", "Ang Lée"), ("2", "director", "Ang Lée"), ("2", "year", "1994")]
PLAYS = "user,item\nann,1\nann,2\nbob,3\n"
XML = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e.org/">'


def load(folder, turtle, rdf=None, **knowledge):
    write(folder, train__csv=PLAYS, kg__ttl=PREFIXES + turtle)
    manifest = {"train": "train.csv", "knowledge": {"file": "kg.ttl", **knowledge}}
    return kc.load(folder, manifest=manifest | {"rdf": rdf or {}})


@pytest.mark.parametrize(
    ("name", "syntax"),
    [
        ("a.ttl", "turtle"),
        ("a.nt.gz", "nt"),
        ("a.nq", "nquads"),
        ("a.rdf", "xml"),
        ("a.jsonld", "json-ld"),
        ("a.trig", "trig"),
    ],
)
def test_each_syntax_as_rdflib_writes_it_needs_no_manifest(tmp_path, name, syntax):
    source = rdflib.Dataset()
    named = source.graph(rdflib.URIRef("http://e.org/g")).parse(data=PREFIXES + FILMS)
    text = (source if syntax in ("nquads", "trig") else named).serialize(format=syntax)
    content = ("\ufeff" + text.replace("\n", "\r\n")).encode()
    graph = kc.load(
        write(
            tmp_path,
            train__csv=PLAYS,
            **{name: gzip.compress(content) if ".gz" in name else content},
        )
    )
    assert rows(graph, "attributes") == EXPECTED
    assert rows(graph, "triples") == [("Ang Lée", "country", "Taiwan")]
    assert graph.titles == ('The "Storm"', "2", "3")


def test_the_language_chooses_labels_and_namesakes_stay_apart(tmp_path):
    more = 'film:3 :director :lee2 ; :motto "Hi"@en, "Hallo"@de . :lee2 rdfs:label "Ang Lée" .'
    graph = load(tmp_path, FILMS + more, {"language": "de"})
    assert graph.title(1) == "Der Sturm"
    assert graph.attributes_of(3) == [("director", "Ang Lée (lee2)"), ("motto", "Hallo")]


@pytest.mark.parametrize(
    ("turtle", "options"),
    [
        ("film:1 :by :lee . film:2 :by :lee . :lee :made film:1, film:2 .", {}),
        ("film:1 :by :lee . :lee :made film:2 . :made owl:inverseOf :by .", {}),
        ("film:1 :by :lee . :lee :made film:2 .", {"inverses": {"made": "by"}}),
    ],
)
def test_inverse_relations_fold_into_one(tmp_path, turtle, options):
    graph = load(tmp_path, turtle, **options)
    assert rows(graph, "attributes") == [("1", "by", "lee"), ("2", "by", "lee")]
    assert not len(graph.facts)
    assert "kg.ttl: inverse relations folded: made into by" in graph.notes


def test_blank_nodes_lists_and_incoming_edges(tmp_path):
    graph = load(
        tmp_path,
        'film:1 :starring [ :actor :kim ] ; :tags ( "a" "b" ) ; :by [ rdfs:label "Lee" ] .'
        'film:2 :by [ rdfs:label "Lee" ] ; :ring _:x . _:x :next _:y . _:y :next _:x .'
        ":festival :winner film:3 .",
    )
    assert rows(graph, "attributes") == [
        ("1", "by", "Lee"),
        ("1", "starring actor", "kim"),
        ("1", "tags", "a"),
        ("1", "tags", "b"),
        ("2", "by", "Lee"),
        ("3", "winner of", "festival"),
    ]


def test_users_and_their_reviews_never_become_attributes(tmp_path):
    personal = (
        ":ann :likes film:3 . :r1 :about film:1 ; :author :bob . :bob :rated [ :film film:2 ] ."
    )
    graph = load(tmp_path, FILMS + personal)
    assert (rows(graph, "attributes"), len(graph.facts)) == (EXPECTED, 1)


def test_ids_in_several_namespaces_have_to_be_settled(tmp_path):
    turtle = FILMS + "<http://e.org/actor/3> :country :Peru ."
    with pytest.raises(
        DataError, match=r"several namespaces: http://e.org/film/ \(2\).*item_prefix"
    ):
        load(tmp_path, turtle)
    assert (
        rows(load(tmp_path, turtle, {"item_prefix": "http://e.org/film/"}), "attributes")
        == EXPECTED
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "SELECT ?item ?from { ?item :director/:country ?from }",
            [("1", "from", "Taiwan"), ("2", "from", "Taiwan")],
        ),
        (
            "SELECT ?item ?relation ?value { ?item ?relation ?value FILTER isNumeric(?value) }",
            EXPECTED[2:],
        ),
        (
            "SELECT ?item ?by { ?item :director ?by FILTER NOT EXISTS { ?item :year ?y } }",
            [("1", "by", "Ang Lée")],
        ),
    ],
)
def test_a_query_chooses_attributes(tmp_path, query, expected):
    assert (
        rows(load(tmp_path, FILMS, query=f"PREFIX : <http://e.org/> {query}"), "attributes")
        == expected
    )


def test_interactions_with_ratings_come_from_a_query():
    source = rdflib.Graph().parse(
        data=PREFIXES
        + FILMS
        + "[] :who :ann ; :what film:1 ; :stars 4.5 . [] :who :bob ; :what film:2 ; :stars 1 ."
    )
    query = "PREFIX : <http://e.org/> SELECT * { [] :who ?user ; :what ?item ; :stars ?rating }"
    prefixes = {"user_prefix": "http://e.org/", "item_prefix": "http://e.org/film/"}
    graph = kc.from_rdflib(
        source, {"interactions": {"query": query}, "knowledge": {}, "rdf": prefixes}
    )
    assert rows(graph, "train") == [("ann", "1", 4.5), ("bob", "2", 1.0)]
    assert rows(graph, "attributes") == EXPECTED


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * { SERVICE <SIBLING> { ?item ?p ?o } }", "nothing is fetched"),
        (
            "SELECT * { ?item ?p ?o FILTER EXISTS { SERVICE <SIBLING> { ?a ?b ?c } } }",
            "nothing is fetched",
        ),
        ("SELECT * FROM <SIBLING> { ?item ?p ?o }", "nothing is fetched"),
        ("LOAD <SIBLING>", "not SPARQL"),
        ("ASK { ?a ?b ?c }", "must be a SELECT"),
        ("SELECT ?a ?b { ?a ?b ?c }", r"must select \?item"),
        ("SELECT * { ?item <x:y> ?c }", "matches nothing"),
    ],
)
def test_a_bad_query_is_named_and_none_fetches(tmp_path, query, message):
    with pytest.raises(DataError, match=message):
        load(tmp_path, FILMS, query=query.replace("SIBLING", (tmp_path / "kg.ttl").as_uri()))


LAUGHS = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(9))
REFUSED = {
    "context": ("a.jsonld", '{"@context": "SIBLING", "@id": "x:1", "p": 1}', "none is fetched"),
    "relative context": ("a.jsonld", '{"@context": ["ctx.json"], "p": 1}', "none is fetched"),
    "import": (
        "a.jsonld",
        '{"@context": {"@version": 1.1, "@import": "SIBLING"}}',
        "none is fetched",
    ),
    "external entity": (
        "a.rdf",
        f'<!DOCTYPE r [<!ENTITY a SYSTEM "SIBLING">]>{XML}</rdf:RDF>',
        "none is fetched",
    ),
    "entities": (
        "a.rdf",
        f'<!DOCTYPE r [<!ENTITY a0 "ha">{LAUGHS}]>{XML}</rdf:RDF>',
        "entity a3 is over",
    ),
    "cut short": ("a.rdf", f"{XML}<e:A><e:p>x</e:p></e:A>", "not well-formed"),
    "deep XML": ("a.rdf", XML + "<e:A><e:p>" * 10**5, "nested more than 100"),
    "deep JSON": ("a.jsonld", '{"x:\\"}":' * 10**5, "nested more than 100"),
    "deep triples": ("a.ttl", "<x:a> <x:p> " + "<<( <x:a> <x:p> " * 10**5, "nested more than 100"),
    "deep blanks": (
        "a.ttl",
        "<x/1> <x:p> " + "[ <x:p> " * 150 + "1" + "]" * 150 + ".",
        "over 100 blank",
    ),
    "syntax": ("a.ttl", "<x:a> <x:p> 1 .\n<x:a> oops", "not Turtle: .*line 2"),
    "encoding": ("a.ttl", '<x:a> <x:p> "é" .'.encode("cp1252"), "--encoding"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_rdf_is_refused(tmp_path, case):
    name, content, message = REFUSED[case]
    write(tmp_path, train__csv=PLAYS, ctx__json='{"@context": {"p": "x:p"}}')
    if isinstance(content, str):
        content = content.replace("SIBLING", (tmp_path / "ctx.json").as_uri())
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        kc.load(write(tmp_path, **{name: content}))


@pytest.fixture(scope="module")
def awkward():
    tables = random_tables(0)
    odd = 'a b/#%41"<é>\\'
    plays = pd.concat([tables.pop("interactions"), pd.DataFrame({"user": [odd], "item": [odd]})])
    plays = plays.assign(rating=[n / 3 for n in range(len(plays))], note=odd)
    tables["attributes"].loc[0] = [odd, odd, odd]
    tables["friends"] = pd.DataFrame({"user": ["u0"], "friend": ["u1"]})
    return kc.KnowledgeGraph.from_tables(plays, **tables).split_random(0.2, 0.2)


@pytest.mark.parametrize("name", ["a.ttl", "a.nt.gz", "a.nq", "a.rdf", "a.jsonld"])
def test_a_graph_goes_out_and_comes_back_whole(awkward, tmp_path, name):
    awkward.save_rdf(tmp_path / name)
    assert_same_graph(kc.load(tmp_path / name), awkward)


def test_rdflib_reads_what_is_written(awkward, tmp_path):
    awkward.save_rdf(tmp_path / "a.ttl")
    theirs = rdflib.Graph().parse(tmp_path / "a.ttl")
    assert len(theirs) == len(awkward.to_rdflib())
    assert_same_graph(kc.from_rdflib(theirs), awkward, ordered=False)  # plain triples are a set


def test_explanations_join_the_graph_in_sparql(run, model, model_file, tmp_path):
    for name in ("why.ttl", "why.jsonl"):
        run("explain", model_file, "--user", 7, "--kind", "attribute", "--out", tmp_path / name)
    answers = [json.loads(line) for line in (tmp_path / "why.jsonl").read_text().splitlines()]
    found = (
        rdflib.Graph()
        .parse(tmp_path / "why.ttl")
        .query(
            "PREFIX : <urn:kgcausal:term/> SELECT ?rank ?item ?relation ?value"
            "{ [] a :Explanation ; :rank ?rank ;"
            ":edits [ :item ?item ; :relation ?relation ; :value ?value ] }"
        )
    )
    ranks = [why["rank"] for why in answers for _ in why["edits"]]
    assert ranks and sorted(row[0].toPython() for row in found) == ranks
    model.graph.save_rdf(tmp_path / "graph.nt")
    triples = (tmp_path / "graph.nt").read_text()
    assert all(" ".join(term.n3() for term in row[1:]) in triples for row in found)

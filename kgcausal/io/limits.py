"""Limits on input, all far above real use. docs/data.md states them."""

MAX_TABLE_BYTES = 1 << 35  # a table is held in memory; RDF streams, and has no such limit
MAX_ROWS = 1 << 30
MAX_COLUMNS = 50_000
MAX_LINE = 1 << 24  # characters
MAX_MANIFEST_BYTES = 1 << 20
MAX_NESTING = 100  # of XML elements, JSON values, quoted triples and blank nodes
MAX_XML_ENTITY = 1000  # characters, once expanded
# Past the first so many bytes, a gzipped file may be at most so many times its packed size.
FREELY_UNPACKED, MAX_UNPACKING = 1 << 25, 200

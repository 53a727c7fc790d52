"""RDF in and out. Nothing here fetches anything."""

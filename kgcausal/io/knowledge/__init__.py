"""From a general graph of entities, in tables or RDF, to items' attributes and facts about them."""

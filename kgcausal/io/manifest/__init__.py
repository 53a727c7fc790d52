"""graph.toml, which maps any files and columns onto kgcausal's tables."""

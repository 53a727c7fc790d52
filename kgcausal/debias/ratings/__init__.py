"""Rating models for data in which users choose what to rate. Each is MF with another loss."""

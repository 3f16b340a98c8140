"""A file per family of rows. Contestants import their library inside their own function."""

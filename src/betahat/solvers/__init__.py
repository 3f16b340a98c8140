"""The mathematics: passes and arrays in, records out."""

"""The mathematics: passes and arrays in, frozen records out."""

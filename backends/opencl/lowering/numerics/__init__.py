"""The arithmetic that rules share: number formats, requantization, look-up tables and contractions."""

"""A Summary as text. Nothing here needs click or rich."""

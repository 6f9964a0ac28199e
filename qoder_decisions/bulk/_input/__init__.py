"""Files to Items."""

"""The job file. All SQL is here."""

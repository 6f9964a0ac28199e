"""The figures of a job."""

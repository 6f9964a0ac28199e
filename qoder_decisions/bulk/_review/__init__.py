"""Sheets for people to label."""

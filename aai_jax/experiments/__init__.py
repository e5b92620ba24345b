"""Joins the other packages into a run."""

"""Decides and writes commits. PyIceberg keeps the catalog protocol, retries and clean-up."""

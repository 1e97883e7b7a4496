"""Reads files and parses YAML and JSON, which gives bytes and plain values.

Read `contents` (bytes, and which format they are in) and then `parsing`. The latter uses
`yaml_text` for YAML, and `strip_fields` and `interning` to keep large dumps small in memory.
"""

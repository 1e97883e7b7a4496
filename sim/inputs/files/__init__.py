"""Reads files and parses YAML and JSON, which gives bytes and plain values.

Read `contents` (bytes, and which format they are in) and then `parsing`. The former uses
`unpacking` for gzip, zip and tar. The latter uses `yaml_text` for YAML, `tool_output` for what
kubectl and Helm print among their objects, and `strip_fields` and `interning` to keep large dumps
small in memory. `folders` chooses a folder's files, and `kustomize` builds a kustomization.
"""

"""Defines the scenario format: its fields, and how their values are spelt.

Start with `fields`. `values` and `distributions` read the short forms, such as `30/h` and
`{median: 20m, p99: 2h}`. `schema` describes the format to editors.
"""

"""Checks of an input that go beyond its types.

`walk` visits a document's fields. `strict` uses it to refuse unknown fields, and `unknown_fields`
to warn of them where they cannot be refused. `unmodelled` warns of valid input that is ignored.
"""

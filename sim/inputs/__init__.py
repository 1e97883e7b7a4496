"""Files, tables and generators, turned into documents, pod rows and timed events."""

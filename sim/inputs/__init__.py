"""Turns files, tables and scenarios into the timeline of a run: objects, pod rows and events.

Start with `loading`, which has the entry points. An input then takes three steps:

- `gathering` reads it, and every file that it names, into parts.
- `building.combining` adds the parts up to one `LoadedInputs`.
- `building.builder` makes a `Timeline` of that for each seed.

The steps draw on `files` (bytes, YAML and JSON), `scenario` (the format's fields), `documents`
(Kubernetes objects), `tables` (traces), `generators` (generated workloads) and `recordings`.
"""

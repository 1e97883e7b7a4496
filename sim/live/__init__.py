"""Lists and watches a live cluster, for `snapshot` and `record`. Nothing here writes to it.

Start with `api`, the client, which gets its `credentials` anew when they are rotated. `kinds` says
what to ask for, `pruning` and `kept_fields` what to keep of each object, and `configurations` what
to keep of a ConfigMap. `snapshot` lists the state, `following` watches one kind, and `recorder`
puts both into the file that `output` opens. `prometheus/` makes a recording of a cluster's past.
"""

"""Lists and watches a live cluster, for `snapshot` and `record`. Nothing here writes to it.

Start with `api`, the client. `kinds` says what to ask for, and `pruning` what to keep of each
object. `snapshot` lists the state, `following` watches one kind, and `recorder` puts both into
the file that `output` opens.
"""

"""`inspect` tells what the input holds, without running it.

`study` gathers the figures, `evidence` adds what a dump tells, `terminal` prints them, and
`starter` writes a first scenario.
"""

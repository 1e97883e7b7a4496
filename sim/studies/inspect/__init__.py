"""`inspect` tells what the input holds, without running it.

`study` gathers the figures, `terminal` prints them, and `starter` writes a first scenario.
"""

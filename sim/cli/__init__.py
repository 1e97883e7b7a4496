"""The `schedsim` command. Each subcommand reads its arguments, calls the library, and prints.

Start with `main`, which lists the subcommands. `options` and `option_groups` have the arguments
that several of them take, and `output` does their printing. Each other module is named after its
subcommand, and imports the library only when it runs, so that `--help` is quick.
"""

"""The `schedsim` command. Each subcommand reads its arguments, calls the library, and prints.

Start with `main`, which lists the subcommands. `options` and `option_groups` have the arguments
that several of them take, `output` does their printing, and `exit_status` turns errors into
messages. Each other module is named after its subcommand, and imports the library only when it
runs, so that `--help` is quick.
"""

"""This package turns a scheduler configuration into plugin objects.

`built_in` lists the built-in plugins, and `registry` adds those of the user,
which may come from `functions` or a `plugin_file`. `configuration` reads a
KubeSchedulerConfiguration against the registry, and `profile_patch` changes one from Python.
"""

"""This package is the scheduling framework: what a plugin is, and how plugins are called.

Start with `interface`, and the `context` that a plugin is given. `profile` binds a profile's
plugins to their extension points, with a `guard` around users' code. `shape_plugins` prepares
them for one shape of pod. `verdicts` has small kernels for their answers.
"""

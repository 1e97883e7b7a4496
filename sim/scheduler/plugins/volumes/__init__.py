"""These plugins place pods that have volumes. Start with `claims`, which they all use.

Each follows the folder of its name in `pkg/scheduler/framework/plugins/`.
"""

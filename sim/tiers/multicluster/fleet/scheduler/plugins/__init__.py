"""The plugins of Fleet's default profile. Start with `simple.py`.

They follow Fleet's `pkg/scheduler/framework/plugins/`.
"""

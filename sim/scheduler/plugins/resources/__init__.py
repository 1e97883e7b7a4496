"""These plugins compare requests with what nodes have. Start with `node_resources_fit`.

They follow `pkg/scheduler/framework/plugins/noderesources/`.
"""

"""This package is kube-scheduler: it takes pending pods and binds them to nodes.

Read it in this order:

- `framework/interface` has the extension points that plugins implement.
- `scheduler` is the loop. It takes pods from `queue/`.
- `cycle` filters and scores the nodes for one pod, and `ties` picks among the best.
- `batching` reuses a ranking for the next pod, in the profiles that allow it.
- `binding` takes a pod from there to its node, and `diagnosis` handles one that found none.
- `dry_run` judges a pod without acting, for `explain` and for other callers.
- `plugins/` has the built-in plugins, and `config/` makes profiles of them.
- `fastpath/` reaches the same decisions as `cycle`, sooner.
- `external_scheduler` lets a user's own code bind pods.
"""

import sim


@sim.scorer
def tight(pod, nodes):
    return pod.requests["cpu"] - nodes.free["cpu"]

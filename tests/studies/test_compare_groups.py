"""Jobs by size, and comparisons that say which variant is better for whom."""

import pytest

import sim
from tests.manifests import GPU, INSTANT, deployment

POOL = {"pools": {"p": {"nodes": 2, "allocatable": {"cpu": 64, GPU: 8}}}, "settings": INSTANT}
WAIT = "jobs.wait.mean"


def jobs(gpus, pods=1, count=1, **more):
    return {
        "arrivals": {"burst": count},
        "runTime": "1h",
        "pods": pods,
        "requests": {GPU: gpus},
    } | more


def compare(*inputs, **options):
    return sim.compare(*inputs, seeds=2, workers=1, cache=False, **options)


def test_jobs_are_classed_by_their_gpus_from_small_to_large():
    work = {"huge": jobs(8, pods=5), "one": jobs(1, count=2), "three": jobs(3), "cpu": jobs(0)}
    result = sim.run(POOL | {"workloads": work}, deployment("web"))
    by_size = result.summary()["jobs"]["by_size"]
    counts = [(name, row["submitted"]) for name, row in by_size.items()]
    assert counts == [("no GPUs", 1), ("1 GPU", 2), ("3-4 GPUs", 1), ("33-64 GPUs", 1)]
    assert sorted(result.jobs["size"].unique()) == sorted(by_size)
    assert result.summary(by="size")["(no job)"]["pods"]["submitted"] == 1
    assert all(result.check("jobs.by_size[*].wait.max <= 10h"))
    assert "size 33-64 GPUs" in repr(result)


def test_a_replacement_does_not_make_a_job_larger():
    work = {"w": jobs(8, pods=2, allAtOnce=True)}
    events = [{"at": "10m", "drain": "p-0", "for": "10m"}]
    result = sim.run(POOL | {"workloads": work, "events": events})
    table = result.jobs
    assert len(result.pods) > table["pods"][0] == 2
    assert table["size"].tolist() == ["9-16 GPUs"]


def test_without_gpus_cores_give_the_size():
    work = {"w": jobs(0, pods=3) | {"requests": {"cpu": "1500m"}}}
    assert list(sim.run(POOL | {"workloads": work}).summary()["jobs"]["by_size"]) == ["5-8 cores"]


@pytest.fixture(scope="module")
def priorities():
    work = {"small": jobs(1, count=16), "large": jobs(8, count=2)}
    variants = {f"{name} first": {"workloads": {name: {"priority": 10}}} for name in work}
    return compare(POOL | {"workloads": work}, variants=variants, metrics=[WAIT], by="size")


def test_the_best_variant_is_named_for_each_group(priorities):
    assert priorities.summary()["findings"][-1] == (
        "Best mean wait of jobs by size: for 1 GPU, small first; for 5-8 GPUs, large first."
    )
    words = " ".join(repr(priorities).split())
    assert "size 1 GPU 0 s worse: 1 h size 5-8 GPUs 1 h better: 0 s" in words


def test_the_groups_are_plotted(priorities):
    (axes,) = priorities.plot_groups().axes
    assert [each.get_text() for each in axes.get_yticklabels()] == ["1 GPU", "5-8 GPUs"]
    unsplit = compare(POOL, deployment("web"), variants={"a": None, "b": None})
    with pytest.raises(sim.InputError, match="needs a comparison with `by`"):
        unsplit.plot_groups()


def test_variants_whose_changes_read_alike_are_told_apart():
    variants = {"two": deployment("web", 2), "three": deployment("web", 3)}
    changes = compare(POOL, variants=variants).summary()["changes"]
    contrast = "differs from two in spec.replicas of deployment/default/web"
    assert changes["three"] == [*changes["two"], contrast]


def test_a_wait_is_not_called_better_if_more_jobs_never_start():
    work = {"workloads": {"w": jobs(8, count=4)}}
    variants = {"whole": {"until": "3h"}, "cut": {"until": "30m"}}
    ab = compare(POOL | work, variants=variants, metrics=[WAIT], by="size")
    assert "unsure (cut has the least, but more jobs never started)" in ab.summary()["findings"][-1]
    assert "lower: 15 min" in repr(ab)


def test_a_job_that_never_gets_its_claims_has_the_size_of_those_that_did():
    gpus = {"gpu.nvidia.com": {"count": 8, "model": "H100"}}
    pools = {"p": {"nodes": 1, "allocatable": {"cpu": 8}, "devices": gpus}}
    work = {
        name: jobs(0, count=3) | {"requests": {"cpu": 1}, "devices": {"gpu.nvidia.com": count}}
        for name, count in {"fits": 4, "never": 16}.items()
    }
    by_size = sim.run({"pools": pools, "workloads": work}, until="30m").summary()["jobs"]["by_size"]
    counts = {name: (row["submitted"], row["never_started"]) for name, row in by_size.items()}
    assert counts == {"3-4 GPUs": (3, 1), "(unknown)": (3, 3)}

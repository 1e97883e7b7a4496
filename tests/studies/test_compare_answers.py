"""What a comparison leads with, what it calls noise, and what it does not let pass."""

import re
import textwrap
from functools import partial

import pytest
import yaml
from matplotlib.figure import Figure

import sim
from sim.studies.compare.record import FORMAT, KIND, Record, Run
from sim.studies.compare.statistics import difference, ranking
from sim.studies.compare.wording import interval
from tests.manifests import GPU, configuration, node, pod
from tests.paths import ROOT
from tests.studies.test_compare import BIGGER, BUSY
from tests.studies.test_compare_groups import POOL, compare, jobs

CONFIGURATION = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
PACKS = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU}]}}
PRICED = {"pools": {"all": {"price": "2/h"}}, "settings": {"currency": "EUR"}}


def words(comparison):
    return " ".join(repr(comparison).split())


def test_seeds_that_agree_give_no_verdict_on_noise_and_a_way_to_get_one(tmp_path):
    (tmp_path / "jobs.csv").write_text("arrival,duration,gpu\n" + "0,1h,8\n" * 4)
    ab = compare(POOL, tmp_path / "jobs.csv", variants={"more": {"pools": {"p": {"nodes": 4}}}})
    summary = ab.summary()
    assert summary["unvaried"] == ["baseline", "more"]
    assert ab.differences.query("beyond_noise")["exact"].all()
    gap = summary["differences"]["more"]["jobs.wait.mean"]
    assert (gap["mean"], gap["exact"], gap["low"]) == (-1800, True, None)
    assert "resampleDays" in summary["seeds_vary"]
    assert "Noise was not measured" in words(ab)
    assert "beyond noise" not in words(ab)


def test_a_spread_of_rounding_is_no_spread():
    assert difference([0.3, 1000.3], [0.1, 1000.1])["exact"]
    assert difference([10, 11, 12], [1, 1, 1])["beyond_noise"]


def test_a_few_counts_that_differ_alike_by_chance_are_noise():
    assert not difference([20, 19], [19, 18])["beyond_noise"]
    assert difference([388, 387], [292, 291])["beyond_noise"]
    assert difference([20, 20], [19, 19])["exact"]


def test_means_far_apart_are_no_tie_however_wide_their_interval():
    found = ranking({"far": [1000, 8000], "least": [10, 11], "near": [12, 10]})
    assert (found.tied, found.unsure) == (["least", "near"], ["far"])


def test_cost_leads_with_its_currency_and_period_and_waits_follow():
    ab = sim.compare(BUSY, PRICED, variants={"four": BIGGER}, seeds=4, workers=1)
    lead = "Against baseline, four raises cost from 4.00 to 8.00 EUR an hour,"
    assert re.match(rf"{lead} (may lower|lowers) mean wait of jobs", words(ab))
    assert "cost.per_hour (EUR an hour)" in words(ab)


def test_several_variants_stand_side_by_side_and_an_equal_cost_is_said():
    work = {"workloads": {"w": jobs(8, count=4)}, "pools": {"p": {"price": "1/h"}}}
    variants = {f"{n}h": {"workloads": {"w": {"runTime": f"{n}h"}}} for n in (2, 1, 4)}
    metrics = ["jobs.wait.mean", "cost.per_hour"]
    text = words(compare(POOL, work, variants=variants, metrics=metrics))
    assert text.startswith(
        "Lowest mean wait of jobs: 1h at 30 min, against 1 h for 2h. No difference in cost."
    )
    assert "jobs.wait.mean 1 h lower: 30 min higher: 2 h" in text
    assert words(compare(POOL, work, variants=variants)).startswith(
        "Against 2h, 1h lowers mean wait of jobs from 1 h to 30 min, but it lowers useful GPU-hours"
        " from 64 to 32. No difference in cost."
    )


@pytest.mark.parametrize("metrics", [None, "jobs.wait.mean"])
def test_a_class_that_fares_worse_while_the_whole_gains_is_named(metrics):
    work = {"small": jobs(1, count=16), "large": jobs(8, count=2)}
    variants = {name: {"workloads": {name: {"priority": 10}}} for name in ("large", "small")}
    ab = compare(POOL | {"workloads": work}, variants=variants, metrics=metrics)
    assert re.match(
        "Against large, small lowers mean wait of jobs from [^,]*, but jobs of 5-8 GPUs waited 1 h",
        words(ab),
    )
    assert "jobs of 5-8 GPUs waited 1 h on average (2 jobs), against 0 s" in words(ab)
    cut = compare(POOL | {"workloads": work}, variants=variants, metrics=metrics, until="30m")
    assert "2 of 2 jobs of 5-8 GPUs had not started when the run ended, against 0" in words(cut)


def test_starving_jobs_does_not_lower_their_mean_wait():
    work = POOL | {"workloads": {"w": jobs(8, count=4)}, "until": "3h"}
    starved = {"workloads": {"w": jobs(8, count=2), "wide": jobs(16, count=2)}}
    ab = compare(work, variants={"starved": starved})
    means = ab.means.set_index(["metric", "variant"])["mean"]
    assert list(means["jobs.never_started"]) == [0, 2]
    assert list(means["jobs.wait.mean"]) == pytest.approx([1800, 2 * 3 * 3600 / 4], abs=1)


def test_a_long_answer_has_a_short_title_and_waits_for_nodes_stand_for_latency():
    metrics = ["provisioned.cost", "availability.workloads_down", "evictions.total"]
    metrics += ["provisioned.total_wait", "provisioned.replicas_wait"]
    rows = {"fixed": (9, 0, 0, 1, 9), "slow": (7, 17, 50, 20, 30), "eager": (5, 38, 90, 40, 60)}
    ab = of_figures(**{n: dict(zip(metrics, r, strict=True)) for n, r in rows.items()})
    title = re.search(r"<h\d[^>]*>(.*?)</h", ab._repr_html_(), re.S)[1]
    assert title.startswith("Lowest cost: eager") and len(title) < 250
    assert "Total wait for nodes: 40 with eager, 20 with slow and 1 with fixed" in words(ab)
    assert "Services' total wait for nodes: 60 with eager" in words(ab)


def test_more_pods_that_start_at_once_do_not_count_as_shorter_waits():
    quick = {"workloads": {"quick": jobs(0, count=20)}}
    ab = compare(POOL | {"workloads": {"w": jobs(8, count=4)}}, variants={"more": quick})
    assert ab.summary()["differences"]["more"]["latency.mean"]["mean"] < 0
    assert "wait of pods" not in words(ab)
    assert ab.warnings[0].startswith("more has another number of pods")
    assert ab.warnings[0].endswith("together wait 2 pod-hours, against 2")


def test_totals_of_waits_that_differ_are_both_given():
    more = {"workloads": {"quick": jobs(0, count=40), "w": {"runTime": "75m"}}}
    ab = compare(POOL | {"workloads": {"w": jobs(8, count=4)}}, variants={"more": more})
    assert ab.warnings[0].endswith("together wait 2.5 pod-hours, against 2")


def test_a_shorter_wait_with_fewer_useful_hours_leads_with_both():
    fewer = {"workloads": {"w": jobs(8, count=2)}}
    ab = compare(POOL | {"workloads": {"w": jobs(8, count=4)}}, variants={"few": fewer}, by="size")
    assert words(ab).startswith(
        "Against baseline, few lowers mean wait of jobs from 30 min to 0 s,"
        " but it lowers useful GPU-hours from 32 to 16."
    )
    assert "Best useful GPU-hours by size: for 5-8 GPUs, baseline." in words(ab)
    assert "worse: 16" in words(ab)


def test_a_size_that_waits_somewhat_longer_is_named_if_the_mean_falls():
    first = jobs(8, count=2, runTime="3h", priority=20)
    work = {"first": first, "small": jobs(1, count=16), "large": jobs(4, count=4, runTime="2h")}
    variants = {name: {"workloads": {name: {"priority": 10}}} for name in ("large", "small")}
    ab = compare(POOL | {"workloads": work}, variants=variants)
    assert ", but jobs of 3-4 GPUs waited 4 h on average (4 jobs), against 3 h" in words(ab)


def test_each_queue_has_its_causes_of_waiting(tmp_path):
    (tmp_path / "jobs.csv").write_text("arrival,duration,gpu,queue\n" + "0,1h,8,a\n0,1h,8,b\n" * 3)
    more = {"more": {"pools": {"p": {"nodes": 6}}}}
    compare(POOL, tmp_path / "jobs.csv", variants=more, by="queue").save(tmp_path / "saved")
    assert f"queue b baseline 100% Insufficient {GPU}" in words(sim.load(tmp_path / "saved"))


def test_jobs_that_start_only_after_the_input_are_starved(tmp_path):
    small = "".join(f"{minute}m,1h,1,5\n" for minute in range(0, 600, 10))
    (tmp_path / "jobs.csv").write_text(
        f"arrival,duration,gpu,priority\n{small}" + "30m,1h,8,0\n" * 2
    )
    variants = {"two": None, "one": {"pools": {"p": {"nodes": 1}}}}
    packs = configuration({"pluginConfig": [{"name": "NodeResourcesFit", "args": PACKS}]})
    ab = compare(POOL, packs, tmp_path / "jobs.csv", variants=variants)
    assert "2 of 2 jobs of 5-8 GPUs had not started when the last job arrived, against 0" in words(
        ab
    )
    cut = compare(POOL, packs, tmp_path / "jobs.csv", variants=variants, until="280m")
    assert "The runs end after the first 48.4% of the jobs" in words(cut)


def test_a_cost_for_other_work_and_a_shortfall_are_told():
    pool = {"nodes": 1, "allocatable": {"cpu": 4}, "price": "1/h"}
    work = {name: {"replicas": 1, "requests": {"cpu": n}} for name, n in (("a", 1), ("big", 6))}
    larger = {"pools": {"p": {"allocatable": {"cpu": 8}, "price": "2/h"}}}
    text = words(compare({"pools": {"p": pool}, "workloads": work}, variants={"larger": larger}))
    name = "deployment/default/big"
    assert (
        f"unequal work: {name} has 100% of its replicas with larger, and 0% with baseline" in text
    )
    assert f"furthest short of its replicas is {name} at 0 of 1: Insuff" in text


def test_nodes_that_go_at_the_start_need_a_warm_up():
    dump = [node("a"), node("b"), *(pod(f"p{n}", nodeName=n) for n in "ab")]
    pools = {"pools": {"p": {"selector": "kubernetes.io/hostname"}}, "until": "2h"}
    variants = {"one": {"pools": {"p": {"nodes": 1}}}}
    assert compare(*dump, pools, variants=variants).summary()["biased"] == ["one"]
    assert not compare(*dump, pools, variants=variants, warm_up="1h").summary()["biased"]


def test_a_small_difference_on_two_seeds_is_unsure():
    pairs = {"a": (1958, 1947), "b": (2012, 2007)}
    text = words(of_seeds({name: {"evictions.total": pair} for name, pair in pairs.items()}))
    assert text.startswith("Against a, b may raise") and "+57 ± 38.1 unsure" in text


def test_a_warning_gives_the_figures_of_the_variants_that_it_names(tmp_path):
    (tmp_path / "jobs.csv").write_text("arrival,duration,gpu\n0,1,1\n2h,1,1\n4h,1,1\n")
    variants = {"short": {"until": "1h"}, "long": {"until": "3h"}}
    warnings = compare(POOL, tmp_path / "jobs.csv", variants=variants).warnings
    [text] = [text for text in warnings if "arrive after" in text]
    assert re.fullmatch(r"short: .*: 2 of its rows .* \(also, with other figures, in long\)", text)


def test_the_skew_of_jobs_is_not_told_as_a_risk():
    work = {"workloads": {"w": jobs(1, count=8), "web": {"replicas": 2, "requests": {"cpu": "1m"}}}}
    packs = configuration({"pluginConfig": [{"name": "NodeResourcesFit", "args": PACKS}]})
    ab = compare(POOL, work, variants={"packed": packs})
    assert ab.summary()["differences"]["packed"]["skew.max"]["mean"] > 0
    assert "largest skew from" not in words(ab)


def test_a_harm_that_one_side_never_has_is_clear():
    text = words(
        of_seeds({"a": {"evictions.total": (0, 0)}, "b": {"evictions.total": (900, 1100)}})
    )
    assert text.startswith("Against a, b raises evictions other than preemptions from 0 to 1,000")


def test_total_waits_count_the_pods_that_were_never_placed():
    work = POOL | {"workloads": {"w": jobs(8, count=4)}, "until": "3h"}
    more = {"workloads": {"quick": jobs(0, count=20), "wide": jobs(16, count=1)}}
    warnings = compare(work, variants={"more": more}).warnings
    assert any(text.endswith("together wait 5 pod-hours, against 2") for text in warnings)


def of_figures(**variants):
    """Make a comparison of one seed from each variant's metrics."""
    metrics = list(next(iter(variants.values())))
    runs = [Run(name, 0, None, values) for name, values in variants.items()]
    changes, units = {name: [] for name in variants}, dict.fromkeys(metrics, "number")
    return sim.Comparison(Record(KIND, FORMAT, changes, 1, "", units, metrics, None, [], runs, []))


def of_seeds(variants, **fields):
    """Make a comparison of two seeds from each variant's pair of values for each metric."""
    metrics = list(next(iter(variants.values())))
    runs = [
        Run(name, seed, None, {metric: pair[seed] for metric, pair in values.items()})
        for name, values in variants.items()
        for seed in (0, 1)
    ]
    changes, units = {name: [] for name in variants}, dict.fromkeys(metrics, "number")
    record = Record(KIND, FORMAT, changes, 2, "", units, metrics, None, [], runs, [], **fields)
    return sim.Comparison(record)


def test_verdicts_agree_with_the_figures_beside_them():
    def table(**pairs):
        return words(of_seeds({name: {"nodes": pair} for name, pair in pairs.items()}))

    close = {"a": (3361, 3361), "b": (3361.1, 3361.1)}
    assert "nodes 3,361 3,361 +0.1 about the same" in table(**close)
    assert "nodes 3,361 3,361 lower: 5" in table(**close, c=(5, 5))
    assert "nodes 12.5 maybe lower: 1 lower: 2" in table(a=(11, 14), b=(1, 1), c=(0.5, 3.5))


def test_a_wait_over_other_pods_is_not_comparable_and_common_words_are_quoted():
    old, new = ({"latency.mean": (n, n), "nodes": (n, n)} for n in (9, 5))
    text = words(of_seeds({"without": old, "with": new}, incomparable={"with": ["latency.mean"]}))
    assert text.startswith('Against "without", "with" lowers nodes from 9 to 5')
    assert "latency.mean 9 5 -4 not comparable" in text
    assert "No clear difference" not in text


def test_what_is_clear_leads_and_a_single_job_does_not():
    old = {"jobs.wait.mean": (1, 2), "jobs.wait.p99": (10, 11)}
    new = {"jobs.wait.mean": (2, 9), "jobs.wait.p99": (20, 21)}
    one = "1 of 1 jobs of 129-256 GPUs had not started when the run ended, against 0"
    text = words(of_seeds({"a": old, "b": new}, setbacks={"b": one}))
    assert text.startswith("Against a, b raises p99 wait of jobs from 10.5 to 20.5 and may raise")
    assert one not in text.partition("2 variants")[0]
    assert one in text


def test_workloads_that_go_down_stand_beside_the_lowest_cost():
    metrics = ("provisioned.cost", "availability.workloads_down", "jobs.hours.cpu.lost")
    rows = {"fixed": (9, 0, 0), "slow": (7, 17, 5), "eager": (5, 38, 6)}
    text = words(of_figures(**{n: dict(zip(metrics, r, strict=True)) for n, r in rows.items()}))
    assert ". Workloads that went down: 38 with eager, 17 with slow and 0 with fixed." in text
    assert "Lowest lost" not in text


def test_evictions_and_preemptions_are_told_as_one_count():
    ab = of_figures(
        kueue={"evictions.total": 86, "pods.preempted": 14},
        volcano={"evictions.total": 0, "pods.preempted": 192},
    )
    assert ab.summary()["findings"] == ["volcano raises pods evicted or preempted from 100 to 192."]
    assert words(ab).startswith("Against kueue, volcano raises pods evicted or preempted")


@pytest.mark.parametrize(
    ("mean", "half", "text"), [(2.1e-4, 2.3e-7, "+0.021 points"), (2e-7, 0, "+<0.001 points")]
)
def test_a_tiny_share_has_no_exponent(mean, half, text):
    assert interval({"mean": mean, "high": mean + half}, "share", signed=True) == text


def test_other_metrics_and_no_split_are_answered_from_the_cache(tmp_path, monkeypatch):
    def runs(**options):
        return sim.compare(BUSY, variants={"four": BIGGER}, seeds=2, workers=1, **options).runs

    metrics = ["jobs.wait.p95", "utilization[cpu].mean", "nodes"]
    # A function among the metrics makes each run read just what is asked for.
    direct = [*metrics, lambda run: 0]
    fresh = {by: runs(metrics=direct, by=by, cache=False) for by in (None, "size")}
    runs(by="size", cache=tmp_path)
    monkeypatch.delattr("sim.runtime.running.Experiment.run")
    for by, expected in fresh.items():
        found = runs(metrics=metrics, by=by, cache=tmp_path)
        assert found.equals(expected.drop(columns="<lambda>"))


def test_a_plot_on_the_users_axes_says_what_it_shows():
    ab = sim.compare(BUSY, variants={"four": BIGGER}, seeds=3, workers=1)
    wait, down = Figure().subplots(1, 2)
    ab.plot("jobs.wait.mean", "availability.workloads_down", ax=[wait, down])
    assert wait.get_title() == "mean wait of jobs"
    assert down.get_xlabel() == "difference from baseline (workloads)"
    assert "same on every seed" in [each.get_text() for each in wait.get_legend().get_texts()]


class TestTheGuidesRecipeForDra:
    """Eight jobs of one GPU each share a quota of four GPUs."""

    @pytest.fixture
    def variants(self):
        guide = (ROOT / "docs/guide-gpu.md").read_text()
        recipe = re.search(r"^    variants:\n(    .*\n)+", guide, re.M)[0]
        return yaml.safe_load(textwrap.dedent(recipe))["variants"]

    @pytest.fixture
    def unfair(self, variants):
        """Leave out the counter, the larger quotas and the scorer."""
        for name in ("dra", "mig"):
            del variants[name]["scaleQuotas"], variants[name]["plugins"]
        resources = variants["dra"]["patch"]["configuration/*"]["resources"]
        del resources["deviceClassMappings"][0]["sources"]
        return variants

    @pytest.fixture
    def run(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        rows = "0,1h,1,100m,a\n" * 8 + "5h,1h,2,100m,a\n"
        (tmp_path / "jobs.csv").write_text(f"arrival,duration,gpu,cpu,queue\n{rows}")
        guide = (ROOT / "docs/guide-gpu.md").read_text()
        scorer = re.search(r"^    import sim\n(    .*\n|\n)+", guide, re.M)[0]
        (tmp_path / "tight.py").write_text(textwrap.dedent(scorer))
        pool = {"h100": {"nodes": 1, "allocatable": {"cpu": 8, GPU: 8}}}
        given = ({"pools": pool}, "jobs.csv", self.queue(4), CONFIGURATION)
        return partial(sim.compare, *given, seeds=1, workers=1, allow_python=True)

    @staticmethod
    def queue(quota):
        quotas = [{"name": name, "nominalQuota": quota} for name in (GPU, "cpu")]
        flavors = [{"name": "any", "resources": quotas}]
        groups = [{"coveredResources": [GPU, "cpu"], "flavors": flavors}]
        specs = [
            ("ResourceFlavor", "any", {}),
            ("ClusterQueue", "a", {"namespaceSelector": {}, "resourceGroups": groups}),
            ("LocalQueue", "a", {"clusterQueue": "a"}),
        ]
        version = {"apiVersion": "kueue.x-k8s.io/v1beta2"}
        return [version | {"kind": k, "metadata": {"name": n}, "spec": s} for k, n, s in specs]

    def test_a_slice_that_is_charged_as_a_gpu_gets_a_warning(self, run, unfair):
        ab = run(variants=unfair)
        assert list(ab.runs["jobs.wait.max"]) == pytest.approx([3600] * 3, abs=5)
        (warning,) = (text for text in ab.warnings if "charged one whole" in text)
        assert warning.startswith("mig: deviceclass/3g.40gb")
        assert words(ab).startswith(
            "This comparison may be unfair: see the first warnings, on the set-up of mig."
        )
        assert ab.warnings[0] == warning
        assert ab.summary()["incomparable"] == {"mig": [f"jobs.hours[{GPU}].useful"]}
        assert "useful GPU-hours from" not in words(ab)
        assert "where: gpu == 1" in str(ab.summary()["changes"]["mig"])

    def test_claims_that_are_not_packed_get_a_warning(self, run, unfair):
        packs = configuration({"pluginConfig": [{"name": "NodeResourcesFit", "args": PACKS}]})
        assert any("does not pack" in text for text in run(packs, variants=unfair).warnings)

    def test_the_guides_comparison_is_fair(self, run, variants):
        packs = configuration({"pluginConfig": [{"name": "NodeResourcesFit", "args": PACKS}]})
        ab = run(packs, variants=variants)
        assert list(ab.runs["jobs.wait.max"]) == pytest.approx([3600, 3600, 0], abs=5)
        assert not ab.summary()["biased"]
        by_size = words(run(packs, variants=variants, by="size"))
        assert "size 1 GPU 8 8 not comparable" in by_size and "Best useful" not in by_size

    def test_a_configuration_that_drops_fair_sharing_gets_a_warning(self, run):
        fair = CONFIGURATION | {"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}}
        ab = run(variants={"fair": fair, "plain": [fair, CONFIGURATION]})
        assert any(re.match("plain: .*runs without fairSharing", text) for text in ab.warnings)

    def test_a_variant_that_admits_nothing_leads_with_its_cause(self, run, variants):
        del variants["dra"]["patch"]
        ab = run(variants=variants)
        assert not any(metric.startswith("jobs.hours.cpu") for metric in ab.summary()["headline"])
        assert re.match(r"In dra, 0 of 9 jobs started: [^.]*class gpu.nvidia.com", words(ab))
        assert "deviceClassMappings" in ab.summary()["findings"][0]

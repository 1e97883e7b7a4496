"""Catalogs of instance types, and the prices that they give to nodes."""

import json

import pytest

import sim
from tests.manifests import node, pod, scenario

TYPE, CAPACITY = "node.kubernetes.io/instance-type", "karpenter.sh/capacity-type"
CLUSTER = [
    node("a", zone="z1", labels={TYPE: "m5.large"}),
    node("b", zone="z2", labels={TYPE: "m5.large", CAPACITY: "spot"}),
    pod("p"),
]
TABLE = "name,vcpus,memory_gib,on_demand_price,spot_price\nm5.large,2,8,0.1,0.03\n"


def hourly(*inputs):
    return sim.run(CLUSTER, *inputs, until="1h").summary()["provisioned"]["cost"]


def written(folder, name, content):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "API Name;vCPUs;Instance Memory;On Demand;Spot\nm5.large;2;8 GiB;$0.10 hourly;0.03/h\n",
        "instance type,zone,price,spot price\nm5.large,z1,0.1,0.5\nm5.large,z2,0.7,0.03\n",
    ],
)
def test_a_table_prices_nodes_by_type_zone_and_capacity_type(text, tmp_path):
    assert hourly(written(tmp_path, "types.csv", text)) == pytest.approx(0.13)


@pytest.mark.parametrize("more", [{}, {"labels": {"tier": "web"}}])
def test_a_new_pool_takes_its_size_and_price_from_its_type(more, tmp_path):
    pools = {"pools": {"web": {"nodes": 3, "type": "m5.large", **more}}}
    nodes = sim.run(pools, written(tmp_path, "types.csv", TABLE), pod("p")).nodes
    assert list(nodes["name"]) == ["web-0", "web-1", "web-2"]
    assert list(nodes["price_per_hour"]) == [0.1] * 3
    assert nodes["cpu.allocatable"].between(1.9, 2).all()


def test_a_type_for_a_misspelt_pool_makes_no_new_one(tmp_path):
    dumped = node("a", labels={"eks.amazonaws.com/nodegroup": "general"})
    pools = {"pools": {"genral": {"nodes": 3, "type": "m5.large"}}}
    with pytest.raises(sim.InputError, match="did you mean general"):
        sim.run(dumped, pools, written(tmp_path, "types.csv", TABLE))


def priced_at_one(instance_type, labels, tmp_path):
    nodes = node("a", labels={TYPE: instance_type} | labels)
    pools = scenario(pools={"mine": {"selector": "kubernetes.io/hostname", "price": "1/h"}})
    summary = sim.run(nodes, written(tmp_path, "types.csv", TABLE), pools, until="1h").summary()
    return round(summary["provisioned"]["cost"], 6), " ".join(summary["warnings"])


def test_a_pools_price_goes_before_the_catalogs_except_on_karpenters_nodes(tmp_path):
    assert priced_at_one("m5.large", {}, tmp_path)[0] == 1
    cost, warnings = priced_at_one("m5.large", {"karpenter.sh/nodepool": "mine"}, tmp_path)
    assert cost == 0.1 and "they cost what the catalog says" in warnings


def test_one_warning_for_a_repriced_pool_gives_both_amounts(tmp_path):
    labels = {TYPE: "m5.large", "karpenter.sh/nodepool": "ci", "karpenter.sh/capacity-type": "spot"}
    nodes = [node(name, labels=labels) for name in "abc"]
    pools = scenario(pools={"ci": {"selector": "kubernetes.io/hostname", "price": "0.27/h"}})
    table = written(tmp_path, "types.csv", "name,vcpus,memory,price\nm5.large,2,8 GiB,0.68\n")
    warnings = sim.run(nodes, table, pools, until="1h").summary()["warnings"]
    [text] = [each for each in warnings if "catalog" in each]
    assert text.startswith("pool ci") and "no spot price" in text
    assert "3 nodes at the start, that is 2.04 an hour and not 0.81" in text


def test_a_pools_price_stands_in_for_a_type_that_the_catalog_lacks_with_a_warning(tmp_path):
    cost, warnings = priced_at_one("odd", {"karpenter.sh/nodepool": "mine"}, tmp_path)
    assert cost == 1 and "all costs are from one list" in warnings


def test_a_table_of_prices_alone_goes_before_the_catalogs(tmp_path):
    own = written(tmp_path, "own.csv", "name,on_demand_price\nm5.large,0.07\n")
    assert hourly(own, written(tmp_path, "types.csv", TABLE)) == pytest.approx(0.1)


NODE_POOL = {
    "apiVersion": "karpenter.sh/v1",
    "kind": "NodePool",
    "metadata": {"name": "mine"},
    "spec": {"template": {"spec": {"requirements": []}}},
}


def prices_after_growth(pool, *inputs, events=()):
    """Return the prices of a pool's nodes at the end, by zone. It starts with one in each."""
    labels = {TYPE: "m5.large", "karpenter.sh/nodepool": "mine"}
    nodes = [node(zone, cpu=2, zone=zone, labels=labels) for zone in ("z1", "z2")]
    other = node("other", cpu=2, zone="z1", labels={TYPE: "m5.large"})
    given = scenario(
        pools={"mine": {"price": "1/h"} | pool, "m5.large": {"price": "5/h"}},
        workloads={"web": {"replicas": 7, "requests": {"cpu": 1.5}}},
        events=list(events),
    )
    found = sim.run([other, *nodes], given, *inputs, until="20m").nodes.query("pool == 'mine'")
    assert len(found) == 6
    return set(zip(found["zone"], found["price_per_hour"], strict=True))


@pytest.mark.parametrize("has_catalog", [True, False])
@pytest.mark.parametrize("maker", ["size", "event", "autoscaler", "karpenter"])
def test_a_node_costs_the_same_whoever_made_it(maker, has_catalog, tmp_path):
    text = "instance type,zone,vcpus,memory_gib,price\nm5.large,z1,2,8,0.1\nm5.large,z2,2,8,0.2\n"
    inputs = [written(tmp_path, "types.csv", text)] * has_catalog
    pool = {"size": {"nodes": 6}, "autoscaler": {"autoscale": {"min": 2, "max": 6}}}.get(maker, {})
    events = [{"at": "1m", "addNodes": {"mine": 4}}] * (maker == "event")
    prices = prices_after_growth(
        pool, *inputs, *[NODE_POOL] * (maker == "karpenter"), events=events
    )
    assert prices == ({("z1", 0.1), ("z2", 0.2)} if has_catalog else {("z1", 1), ("z2", 1)})


def test_a_spot_node_without_a_spot_price_counts_as_on_demand(tmp_path):
    table = written(tmp_path, "types.csv", TABLE.replace("0.03", ""))
    result = sim.run(CLUSTER, table, until="1h")
    assert result.summary()["provisioned"]["cost"] == pytest.approx(0.2)
    assert any("no spot price" in text for text in result.summary()["warnings"])


def test_the_aws_command_lines_output_is_read(tmp_path):
    def product(system, price):
        terms = {"OnDemand": {"x": {"priceDimensions": {"y": {"pricePerUnit": {"USD": price}}}}}}
        about = {"instanceType": "m5.large", "operatingSystem": system}
        return json.dumps({"product": {"attributes": about}, "terms": terms})

    def spot(price, day):
        where = {"InstanceType": "m5.large", "AvailabilityZone": "z2"}
        return where | {"SpotPrice": price, "Timestamp": f"2026-01-0{day}T00:00:00Z"}

    size = {"VCpuInfo": {"DefaultVCpus": 2}, "MemoryInfo": {"SizeInMiB": 8192}}
    outputs = {
        "InstanceTypes": [{"InstanceType": "m5.large"} | size],
        "PriceList": [product("Linux", "0.1"), product("Windows", "0.2")],
        "SpotPriceHistory": [spot("0.03", 2), spot("0.05", 1)],
    }
    files = [written(tmp_path, f"{key}.json", {key: value}) for key, value in outputs.items()]
    assert hourly(*files) == pytest.approx(0.13)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (TABLE.replace("0.1", "cheap"), "on_demand_price"),
        (TABLE + "m5.large,2,8,0.2,\n", "is there twice"),
        (TABLE.replace(",2,", ",,"), "vcpus"),
        ("name,vcpus,on_demand_price\nm5.large,2,0.1\n", "needs a column memory"),
    ],
)
def test_a_bad_table_is_refused(text, problem, tmp_path):
    with pytest.raises(sim.InputError, match=rf"types\.csv.*{problem}"):
        hourly(written(tmp_path, "types.csv", text))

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


def test_a_pools_own_price_goes_first(tmp_path):
    pools = scenario(pools={"mine": {"selector": "kubernetes.io/hostname=a", "price": "1/h"}})
    assert hourly(written(tmp_path, "types.csv", TABLE), pools) == pytest.approx(1.03)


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

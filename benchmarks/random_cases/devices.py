"""Random DRA devices and claims, within the default feature gates of 1.34."""

from dice import Dice, Manifest, manifest

RESOURCE = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
HAS = f"device.attributes['{DRIVER}']"
MEMORY = f"device.capacity['{DRIVER}'].memory"
TESTS = (
    f"{HAS}.model == 'big'",
    f"{HAS}.model.startsWith('s')",
    f"{HAS}.model.matches('^(big|mid)$')",
    f"{HAS}.model.upperAscii() in ['MID', 'SMALL']",
    f"{HAS}.index % 2 == 0",
    f"[0, 1, 2].exists(i, i == {HAS}.index)",
    f"has({HAS}.ecc) && {HAS}.ecc",
    f"{HAS}.?numa.orValue(0) == 0",
    f"!('numa' in {HAS})",
    f"{HAS}.firmware.isGreaterThan(semver('1.2.0'))",
    f"{HAS}.firmware.major() == 1",
    f"{MEMORY}.compareTo(quantity('40Gi')) >= 0",
    f"{MEMORY}.sub(quantity('1Gi')).isLessThan(quantity('40G'))",
    f"cel.bind(a, {HAS}, a.index > 0 || a.model != 'mid')",
    "!has(device.attributes['other.io'].root)",
)


def device(dice: Dice, index: int) -> Manifest:
    attributes = {
        dice.one("model", f"{DRIVER}/model"): {"string": dice.one("big", "mid", "small")},
        "index": {"int": index},
        "firmware": {"version": dice.one("1.2.0", "1.10.0", "1.2.0-rc.1", "2.0.0")},
    } | dice.some(
        0.8,
        ecc={"bool": dice.chance(0.7)},
        numa={"int": dice.randint(0, 1)},
        **{"other.io/root": dice.one({"string": "0"}, {"int": 0})},
    )
    return {
        "name": f"d{index}",
        "attributes": attributes,
        "capacity": {"memory": {"value": dice.one("16Gi", "40Gi", "80G")}},
    }


def selectors(dice: Dice, share: float) -> Manifest:
    text = dice.one(" || ", " || ", " && ").join(f"({test})" for test in dice.few(TESTS))
    return dice.some(share, selectors=[{"cel": {"expression": text}}])


def inventory(dice: Dice, nodes: list[str], tag: str) -> list[Manifest]:
    """Make one slice for each node, since 1.34 goes through several in random order."""
    found = [
        manifest(RESOURCE, "DeviceClass", "any", spec={}),
        manifest(RESOURCE, "DeviceClass", "picky", spec=selectors(dice, 1)),
    ]
    for name in nodes:
        devices = [device(dice, index) for index in dice.few(range(8), 2, 6)]
        pool = {"name": f"{tag}-{name}", "generation": 1, "resourceSliceCount": 1}
        found.append(
            manifest(
                RESOURCE,
                "ResourceSlice",
                name,
                spec={"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices},
            )
        )
    return found


def device_claim(dice: Dice, name: str) -> Manifest:
    constrained = dice.chance(0.45)

    def ask() -> Manifest:
        amount = dice.one(
            {}, {}, {"count": 2}, {"count": 3}, {} if constrained else {"allocationMode": "All"}
        )
        return (
            {"deviceClassName": dice.one(*["any"] * 20, *["picky"] * 8, "unknown")}
            | amount
            | selectors(dice, 0.5)
        )

    requests, names = [], []
    for request in ("a", "b")[: dice.randint(1, 2)]:
        if dice.chance(0.35):
            options = [{"name": f"o{number}"} | ask() for number in range(dice.randint(2, 3))]
            for later in options[1:]:  # 1.34 would give its selectors to the option before it
                later.pop("allocationMode", None)
            requests.append({"name": request, "firstAvailable": options})
            names.append(dice.one(request, f"{request}/o0"))
        else:
            requests.append({"name": request, "exactly": ask()})
            names.append(request)
    attribute = dice.one(f"{DRIVER}/numa", f"{DRIVER}/model", f"{DRIVER}/firmware", "other.io/root")
    constraints = (
        [{"matchAttribute": attribute} | dice.some(0.5, requests=dice.few(names))]
        if constrained
        else []
    )
    return manifest(
        RESOURCE,
        "ResourceClaim",
        name,
        spec={"devices": {"requests": requests, "constraints": constraints}},
    )

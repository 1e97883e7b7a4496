"""The `schedsim schema` command."""

from __future__ import annotations

from sim.cli.output import print_json


def schema() -> None:
    """Print the JSON Schema of scenarios, for editors."""
    from sim.inputs.scenario.schema import scenario_schema

    print_json(scenario_schema())

from sim.engine.component import Component


class Tier(Component):
    title = ""

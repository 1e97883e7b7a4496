"""What the kinds of a hub's tiers share: being read with an eye for slips of the hand."""

from __future__ import annotations

from typing import ClassVar, Self

from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError
from sim.objects.meta import KubeObject
from sim.objects.validation.strict import strict


class HubKind(KubeObject, frozen=True, kw_only=True):
    warn_unknown_fields: ClassVar[bool] = True

    @classmethod
    def read(cls, document: Document) -> Self:
        try:
            return decode(document.data, cls, document)
        except InputError:
            return strict(document.data, cls, document)  # slower, but it suggests a spelling

"""The base class of Fleet's and Karmada's kinds."""

from __future__ import annotations

from typing import ClassVar, Self

from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError
from sim.objects.meta import KubeObject
from sim.objects.validation.strict import strict


class HubKind(KubeObject, frozen=True, kw_only=True):
    """This is an object that only a hub has. A misspelt field in it gets a warning or an error."""

    warn_unknown_fields: ClassVar[bool] = True

    @classmethod
    def read(cls, document: Document) -> Self:
        try:
            return decode(document.data, cls, document)
        except InputError:
            # The strict reader is slower, but its error suggests the right spelling.
            return strict(document.data, cls, document)

"""The base class of Fleet's and Karmada's kinds."""

from __future__ import annotations

from typing import ClassVar, Self

from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError
from sim.objects.meta import KubeObject
from sim.objects.validation.strict import check_fields


class HubKind(KubeObject, frozen=True, kw_only=True):
    """This is an object that only a hub has. A misspelt field in it gets a warning or an error."""

    warn_unknown_fields: ClassVar[bool] = True

    @classmethod
    def read(cls, document: Document) -> Self:
        try:
            return decode(document.data, cls, document)
        except InputError:
            # If a field is misspelt, this raises an error that suggests the right spelling.
            check_fields(document.data, cls, document)
            raise

"""Undo what a typed table does to tool calls, and speak up about what cannot be undone.

Arrow gives all the objects at one place the same keys, null where one had none, and all their
numbers under one key the same type. Trained as they are, the calls would have both faults.
"""

from collections import Counter
from itertools import chain
from typing import Any

from tokenmill.chat.messages import ARGUMENTS
from tokenmill.core.reporting import Remark

# Under these keys a message holds data of any shape, which the template prints as JSON.
_FREE_FORM = (*ARGUMENTS, "content")
_NULLS = Remark(
    "Nulls were removed from tool calls, results and definitions, since a table adds one for each "
    "key that an object lacks: {count}. To keep a real null, store the object as JSON text."
)
_FLOATS = Remark(
    "Whole numbers in tool calls or results were read as floats, such as 1.0, and the table may "
    "have made them so: {count}. To keep each number as it was, store the object as JSON text.",
    is_warning=True,
)


def remove_padding(records: list[Any]) -> Counter[Remark]:
    remarks: Counter[Remark] = Counter()
    rows = [record for record in records if isinstance(record, dict)]
    for name in rows[0] if rows else ():
        # Any other object is metadata, which is never trained.
        column = [row.get(name) for row in rows]
        said = [v for v in column if not isinstance(v, dict) or "role" in v or "messages" in v]
        _walk(said, remarks, name, is_free_form=False)
    return +remarks


def _walk(values: list[Any], remarks: Counter[Remark], name: str, *, is_free_form: bool) -> None:
    """Visit all the values that are at one place in their records, under the key `name`."""
    types = set(map(type, values))
    if list in types:
        items = chain.from_iterable(value for value in values if isinstance(value, list))
        _walk(list(items), remarks, name, is_free_form=is_free_form)
    if is_free_form and float in types and int not in types:
        remarks[_FLOATS] += sum(type(value) is float and value.is_integer() for value in values)
    objects = [value for value in values if isinstance(value, dict)] if dict in types else []
    # Objects with differing keys were stored as JSON, and so are as they were written.
    if len(set(map(tuple, objects))) != 1:
        return
    keys = list(objects[0])
    if name == "content" and "type" in keys and ("text" in keys or "value" in keys):
        is_free_form = False  # These are a message's parts.
    for key in keys:
        column = [each[key] for each in objects]
        _walk(column, remarks, key, is_free_form=is_free_form or key in _FREE_FORM)
        for each in objects if is_free_form and None in column else ():
            if each[key] is None:
                del each[key]
                remarks[_NULLS] += 1

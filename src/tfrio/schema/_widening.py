"""One field for records that were written under two different fields.

A writer needs this as it infers a schema, a reader when the manifests of its files differ, and
`transform` when its batches differ. Widening never changes how a stored value is interpreted, so
the type, dtype and encoding of the two fields must be the same. Only these may differ:

    Array("int64", (2,)) and Array("int64", (5,))       Array("int64", (None,))
    Image((8, 8, 3)) and Image((4, 6, 3))               Image((None, None, 3))
    Text() and Text(optional=True)                      Text(optional=True)
"""

from __future__ import annotations

from tfrio.errors import SchemaError
from tfrio.schema._fields import Field, Image, Leaf, Shape, is_deducible, leaf_of, replace_leaf


def widen(one: Field, other: Field, *, scalar_as_list: bool = False) -> Field | None:
    """The narrowest field that reads the records of both fields, or None if there is none.

    With `scalar_as_list`, a single value and a list of values widen to a list.
    """
    if one is other or one == other:
        return one
    leaf, other_shape = leaf_of(one), leaf_of(other).shape
    shape = widen_shape(leaf, other_shape)
    if scalar_as_list and len(leaf.shape) + len(other_shape) == 1 and not _stores_its_shape(leaf):
        shape = (None,)
    if shape is None:
        return None
    is_optional = one.optional or other.optional
    try:
        first, second = (
            replace_leaf(field, shape=shape)._replace(optional=is_optional)
            for field in (one, other)
        )
    except SchemaError:  # one of the fields cannot have that shape
        return None
    return first if first == second else None


def widen_shape(field: Leaf, shape: Shape) -> Shape | None:
    """The field's shape with None wherever `shape` differs, or None if that could not be read.

    Images and tensors store their own shapes, so any dimension may vary. For flat values only the
    first may, because it is worked out from the number of values.
    """
    if len(shape) != len(field.shape):
        return None
    widened = tuple(a if a == b else None for a, b in zip(field.shape, shape, strict=True))
    if _stores_its_shape(field) or (shape[1:] == field.shape[1:] and is_deducible(widened)):
        return widened
    return None


def _stores_its_shape(field: Leaf) -> bool:
    return isinstance(field, Image) or field.encoding == "tensor"

"""`tf.data`."""

from tfrio.compat._dataset import AUTOTUNE, Dataset
from tfrio.compat._names import refuse as _refuse
from tfrio.compat._names import refusing as _refusing
from tfrio.compat._reading import TFRecordDataset

__all__ = ["AUTOTUNE", "Dataset", "TFRecordDataset", "experimental"]


class _Experimental:
    """`tf.data.experimental`, where older scripts find `AUTOTUNE`."""

    AUTOTUNE = AUTOTUNE

    def __getattr__(self, name: str) -> object:
        _refuse(f"{__name__}.experimental", name)


experimental = _Experimental()

__getattr__ = _refusing(__name__)
